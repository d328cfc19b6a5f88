#!/usr/bin/env bash
# Shows the extension at work in a scratch cluster, with a real HTTP receiver and a real listener.
# Every step checks what it tells.

# shellcheck source=test/scripts/lib.sh
source "$(dirname "$0")/lib.sh"
enter_sandbox "$@"

requests=$SANDBOX/receiver.log
notifications=$SANDBOX/listener.log

indent() { sed 's/^/    /'; }

sql() { psql --no-psqlrc --quiet --set ON_ERROR_STOP=1 "$@"; }

# Prints the statements on standard input, and runs them.
perform() {
	local statements
	statements=$(cat)
	indent <<<"$statements"
	sql <<<"$statements" >/dev/null
	echo
}

is_true() { [[ $(sql --tuples-only --no-align --command "SELECT $1") == t ]]; }

show() { sql --pset footer=off --command "$1" | indent; }

show_sinks() {
	show "SELECT name, kind, state, pending, delivered, dead, last_error
		FROM saga_outbox.sinks ORDER BY name"
}

# place_order ID ENDING
place_order() {
	perform <<-SQL
		BEGIN;
		INSERT INTO orders VALUES ($1, 'paid');
		SELECT outbox_enqueue('order.paid', '{"order_id": $1}', key => '$1');
		$2;
	SQL
}

tell_receiver() {
	echo "$1" >&"${receiver[1]}"
	read -r -u "${receiver[0]}"
}

posted() { grep -E "^$2 .*\"order_id\": $1\}" "$requests"; }

# psql shows notifications only after a query.
notified() {
	echo 'SELECT 1;' >&"$listener"
	grep -oE "\{.*\"order_id\": $1\}.*\}" "$notifications"
}

await_post() {
	wait_until "order $1 is posted" posted "$1" 200 >/dev/null
	posted "$1" '[0-9]+' | sed 's/^/  receiver answered /'
}

await_notification() {
	wait_until "order $1 is notified" notified "$1" | sed 's/^/  listener heard    /'
}

# run_saga ID STATE LOG: starts the saga of an order, and checks how it ends and what it did.
run_saga() {
	local saga="FROM saga_outbox.sagas WHERE key = 'order-$1'"
	local log="FROM saga_outbox.saga_log WHERE saga_id = (SELECT id $saga)"
	perform <<<"SELECT saga_start('fulfil', '{\"order_id\": $1}', key => 'order-$1');"
	is_true "saga_wait(id) = '$2' $saga" || die "the saga of order $1 is not $2"
	show "SELECT step, op, outcome, detail $log ORDER BY seq"
	is_true "string_agg(concat_ws(' ', step, op, outcome), ', ' ORDER BY seq) = '$3' $log" ||
		die "the saga of order $1 should have logged: $3"
}

say "Starting a scratch cluster, an HTTP receiver and a listener"
start_cluster demo "shared_preload_libraries = 'saga_outbox'"
coproc receiver { exec node test/lib/receiver.js 0 2>"$requests"; }
read -r -u "${receiver[0]}" port
exec {listener}> >(sql >"$notifications" 2>&1)
echo "LISTEN orders; SELECT 'listening';" >&"$listener"
wait_until "the listener listens" grep -qs listening "$notifications"

perform <<SQL
CREATE EXTENSION saga_outbox;
CREATE TABLE orders (id int PRIMARY KEY, status text);
SELECT outbox_create_sink('billing', 'http',
    '{"url": "http://127.0.0.1:$port/events", "backoff": "500ms"}', topics => '{order.*}');
SELECT outbox_create_sink('dashboard', 'notify', '{"channel": "orders"}', topics => '{order.*}');
SQL

say "1. A commit is delivered to both sinks"
place_order 1 COMMIT
await_post 1
await_notification 1

say "2. A rollback is delivered to neither"
place_order 2 ROLLBACK
place_order 3 COMMIT
await_post 3
await_notification 3
is_true "outbox_wait()" || die "the outbox did not drain"
if posted 2 '[0-9]+' || notified 2; then die "the rolled-back order was delivered"; fi
echo "  Order 3 arrived and nothing is pending. Order 2 was never sent."

say "3. An outage is retried, and delays only the sink that has it"
tell_receiver '["down"]'
echo "  The receiver now refuses connections."
echo
place_order 4 COMMIT
await_notification 4
wait_until "the outage shows" is_true "count(*) = 2 FROM saga_outbox.sinks
	WHERE (name, state, pending) IN (('billing', 'down', 1), ('dashboard', 'active', 0))"
echo
show_sinks

echo "  The receiver comes back, and fails once more before it works."
tell_receiver '["rules", {"status": 500, "times": 1}]'
tell_receiver '["up"]'
await_post 4
[[ $(posted 4 '(500|200)' | cut -d' ' -f3 | uniq -c) =~ ^\ *2\ [0-9a-f-]+$ ]] ||
	die "order 4 was not sent twice under one id"
wait_until "both sinks are settled" is_true "count(*) = 2 FROM saga_outbox.sinks
	WHERE (state, pending, delivered, dead) = ('active', 0, 3, 0)"
echo
show_sinks

say "4. A saga completes: it reserves a lamp with SQL, and charges over HTTP"
perform <<SQL
CREATE TABLE stock AS SELECT 5 AS lamps;
CREATE FUNCTION reserve(jsonb) RETURNS void LANGUAGE sql AS 'UPDATE stock SET lamps = lamps - 1';
CREATE FUNCTION put_back(jsonb) RETURNS void LANGUAGE sql AS 'UPDATE stock SET lamps = lamps + 1';
SELECT outbox_create_sink('payments', 'http', '{"url": "http://127.0.0.1:$port"}', topics => '{}');
SELECT saga_define('fulfil', '[
  {"name": "reserve", "action": {"sql": "reserve"}, "compensation": {"sql": "put_back"}},
  {"name": "charge",  "action": {"sink": "payments", "path": "/charge"},
                      "compensation": {"sink": "payments", "path": "/refund"}}]');
SQL
run_saga 5 completed 'reserve action succeeded, charge action succeeded'
wait_until "order 5 is charged" posted 5 '200 /charge' >/dev/null
is_true "lamps = 4 FROM stock" || die "no lamp was taken"
echo "  The card was charged, and 4 of the 5 lamps are left."

say "5. A saga compensates: the card is declined, so the lamp is put back"
tell_receiver '["rules", {"path": "/charge", "status": 402}]'
run_saga 6 compensated \
	'reserve action succeeded, charge action refused, reserve compensation succeeded'
wait_until "order 6 is declined" posted 6 '402 /charge' >/dev/null
is_true "lamps = 4 FROM stock" || die "the lamp was not put back"
echo "  The receiver answered 402, and there are 4 lamps again."

exec {listener}>&-
stop_cluster
say "Three orders reached both sinks, one saga completed and one compensated. Nothing is left running."
