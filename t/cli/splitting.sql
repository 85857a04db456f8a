-- Semicolons that end nothing; and statements that share a line.
CREATE TABLE "t;" (n serial, v text); ;; /* a; /* nested; */ comment; */
INSERT INTO "t;" (v) VALUES ('a;''b'), (E'c\';'), ($$d;'$$), ($x$e;$$;$x$), (U&'f\003B'); INSERT
INTO "t;" (v) -- g;'
VALUES ('h;'
  'i;'), ('line one

\. line three');
CREATE TABLE log (v text);
CREATE RULE twice AS ON UPDATE TO "t;" DO ALSO (INSERT INTO log VALUES ('x'); INSERT INTO log VALUES ('y'));
CREATE OR REPLACE FUNCTION sign_of(begin_at int) RETURNS text LANGUAGE sql
BEGIN ATOMIC
  SELECT 1;
  SELECT CASE WHEN begin_at < 0 THEN 'minus;' ELSE CASE begin_at WHEN 0 THEN 'zero' END END;
END;
CREATE PROCEDURE in_parts() LANGUAGE plpgsql AS $body$
BEGIN
  INSERT INTO log VALUES ('kept'); COMMIT;
  INSERT INTO log VALUES ('undone'); ROLLBACK;
END $body$;
CALL in_parts();
UPDATE "t;" SET v = sign_of(-1) WHERE n = 1;
SET standard_conforming_strings = off;
SET escape_string_warning = off;
INSERT INTO log VALUES ('j\';k');
BEGIN;
SET LOCAL standard_conforming_strings = on;
INSERT INTO log VALUES ('l\');
COMMIT;
INSERT INTO log VALUES ('m\';n');
SELECT pg_catalog.set_config('standard_conforming_strings', 'on', false);
INSERT INTO log VALUES ('o\');
CREATE FUNCTION standard(v text) RETURNS text RETURN set_config('standard_conforming_strings', v, false);
SELECT standard('off');
INSERT INTO log VALUES ('q\';r');
SELECT standard('on');
INSERT INTO log VALUES ('s\');
COPY log FROM stdin; -- the data follows
p;'
\N
\\.
\.
COPY log FROM stdin (FORMAT csv);
"two
lines"
\.
SELECT n, v, NULL, '|' FROM "t;" ORDER BY n;
INSERT INTO log VALUES ('returned') RETURNING v, 1;
SHOW standard_conforming_strings;
COPY log TO stdout;
VACUUM log;
CREATE INDEX CONCURRENTLY ON log (v);
BEGIN;
SAVEPOINT "żółw żółw żółw żółw żółw żółw";
INSERT INTO log VALUES ('undone');
ROLLBACK TO "żółw żółw żółw żółw żółw żółw";
INSERT INTO log VALUES ('after the savepoint');
COMMIT;
INSERT INTO log VALUES ('no semicolon') -- at the end
