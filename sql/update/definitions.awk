# Picks the functions, views and comments out of the install script, as statements that replace
# the old ones. A statement starts in the first column, and ends with a semicolon outside its body.

!within && /^(CREATE (FUNCTION|PROCEDURE|VIEW)|COMMENT ON) / {
	within = 1
	sub(/^CREATE/, "CREATE OR REPLACE")
}

within { print }

{
	if (gsub(/\$[a-z]*\$/, "") % 2) quoted = !quoted
	if (/^BEGIN ATOMIC/) atomic = 1
	else if (/^END;/) atomic = 0
	if (!quoted && !atomic && /;$/) within = 0
}
