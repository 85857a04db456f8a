-- Twenty inserts in one batch. Needs the tables of pgbench -i.
\set bid random(1, :scale)
\set tid random(1, 10 * :scale)
\beginbatch merge
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\set aid random(1, 100000 * :scale)
INSERT INTO pgbench_history (tid, bid, aid, delta) VALUES (:tid, :bid, :aid, 0);
\endbatch
