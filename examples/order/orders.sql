-- One order that succeeds, and one that fails at each step.

INSERT INTO orders VALUES
	(1, 'lamp', 2, 40, 'NL'),
	(2, 'lamp', 50, 90, 'NL'), -- more than there is
	(3, 'lamp', 1, 500, 'NL'), -- more than the card allows
	(4, 'lamp', 1, 20, 'AQ');  -- no courier goes there
