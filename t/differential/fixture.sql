-- What every round shares. Both databases are copies of this one, so types have the same OIDs.
CREATE ROLE app LOGIN;
-- Has privileges on only some columns. app may become it.
CREATE ROLE clerk ROLE app;
ALTER ROLE app NOINHERIT;

CREATE TYPE mood AS ENUM ('sad', 'fine', 'NULL', 'a "b", {c}');
CREATE TYPE pair AS (a int, b text);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE DOMAIN code AS varchar(5) NOT NULL DEFAULT 'none';
CREATE DOMAIN numbers AS int[] CHECK (cardinality(VALUE) < 4);

DO $$
BEGIN
    CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN
    RAISE WARNING 'this server lacks ICU, so no collation that ignores case is tested';
    CREATE COLLATION caseless FROM "C";
END $$;

CREATE TABLE owner (id int PRIMARY KEY, name text);
INSERT INTO owner SELECT i, 'owner ' || i FROM generate_series(0, 9) i;
GRANT SELECT, REFERENCES ON owner TO app, clerk;

-- These show whether a statement saw the work of the ones before it.
CREATE FUNCTION rows_now(name text) RETURNS int LANGUAGE plpgsql VOLATILE AS $$
DECLARE
    total int;
BEGIN
    EXECUTE 'SELECT count(*) FROM ' || name INTO total;
    RETURN total;
END $$;

CREATE FUNCTION rows_before(name text) RETURNS int LANGUAGE plpgsql STABLE AS $$
DECLARE
    total int;
BEGIN
    EXECUTE 'SELECT count(*) FROM ' || name INTO total;
    RETURN total;
END $$;

CREATE FUNCTION noted(value int) RETURNS int LANGUAGE plpgsql VOLATILE AS $$
BEGIN
    INSERT INTO main.audit (what) VALUES ('noted ' || value);
    RETURN value;
END $$;

CREATE FUNCTION stamp_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.seen := public.rows_now(TG_RELID::regclass::text);
    RETURN NEW;
END $$;

CREATE FUNCTION skip_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RETURN NULL;
END $$;

CREATE FUNCTION refuse_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'refused by a trigger';
END $$;

CREATE FUNCTION audit_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO main.audit (what)
    VALUES (concat_ws(' ', TG_OP, TG_LEVEL, public.rows_now(TG_RELID::regclass::text)));
    RETURN NULL;
END $$;

-- These cannot notice merging, but show the order of the rows, and that each came once.
CREATE FUNCTION mark_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.n IS DISTINCT FROM OLD.n THEN
        NEW.seen := (coalesce(OLD.seen, 0) * 3 + NEW.tag) % 1000;
    END IF;
    RETURN NEW;
END $$;

CREATE FUNCTION log_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO main.trail (what) VALUES (concat_ws(' ', TG_OP, OLD.tag, OLD.n, NEW.tag, NEW.n));
    RETURN coalesce(NEW, OLD);
END $$;

-- The same, in words that the library cannot read.
CREATE FUNCTION log_row_dynamically() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'INSERT INTO main.trail (what) VALUES ($1)' USING concat_ws(' ', TG_OP, OLD.tag, NEW.tag);
    RETURN NULL;
END $$;

-- These keep to the grammar that it reads, and yet can notice.
CREATE FUNCTION count_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.seen := public.rows_before(TG_RELID::regclass::text);
    RETURN NEW;
END $$;

CREATE FUNCTION move_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.part := NEW.n % 2;
    NEW.n := NEW.n % 7;
    RETURN NEW;
END $$;
