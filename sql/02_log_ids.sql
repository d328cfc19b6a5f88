
-- A log id, kept in the column "slot", is a UUIDv7 with a log position in it.  This operator class orders log ids by position and
-- shares uuid's own "=", so one index serves both scans by position and look-ups by id.

CREATE FUNCTION saga_outbox.slot_position(uuid) RETURNS bigint
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'saga_outbox_slot_position';

-- The lowest log id with this position.
CREATE FUNCTION saga_outbox.slot_floor(bigint) RETURNS uuid
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'saga_outbox_slot_floor';

CREATE FUNCTION saga_outbox.slot_cmp(uuid, uuid) RETURNS integer
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'saga_outbox_slot_cmp';

CREATE FUNCTION saga_outbox.slot_lt(uuid, uuid) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'saga_outbox_slot_lt';

CREATE FUNCTION saga_outbox.slot_le(uuid, uuid) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'saga_outbox_slot_le';

CREATE FUNCTION saga_outbox.slot_ge(uuid, uuid) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'saga_outbox_slot_ge';

CREATE FUNCTION saga_outbox.slot_gt(uuid, uuid) RETURNS boolean
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'saga_outbox_slot_gt';

CREATE OPERATOR saga_outbox.#<# (LEFTARG = uuid, RIGHTARG = uuid, FUNCTION = saga_outbox.slot_lt);
CREATE OPERATOR saga_outbox.#<=# (LEFTARG = uuid, RIGHTARG = uuid, FUNCTION = saga_outbox.slot_le);
CREATE OPERATOR saga_outbox.#># (LEFTARG = uuid, RIGHTARG = uuid, FUNCTION = saga_outbox.slot_gt);

-- It selects the log's unread end.  Statistics are in uuid's order, so the estimate is a small constant.
CREATE OPERATOR saga_outbox.#>=# (LEFTARG = uuid, RIGHTARG = uuid, FUNCTION = saga_outbox.slot_ge, RESTRICT = areasel);

CREATE OPERATOR CLASS saga_outbox.slot_ops FOR TYPE uuid USING btree AS
	OPERATOR 1 saga_outbox.#<#,
	OPERATOR 2 saga_outbox.#<=#,
	OPERATOR 3 pg_catalog.=,
	OPERATOR 4 saga_outbox.#>=#,
	OPERATOR 5 saga_outbox.#>#,
	FUNCTION 1 saga_outbox.slot_cmp(uuid, uuid);
