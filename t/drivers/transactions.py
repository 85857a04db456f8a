"""What docs/languages.md says and its samples do not show. The environment names the server."""

import unittest
from unittest.mock import patch

import psycopg
import psycopg2
from batches import BatchError, run_batch
from sqlalchemy import create_engine
from sqlalchemy.orm import Session

ADD = "INSERT INTO item VALUES ($1)"


class Transactions(unittest.TestCase):
    def setUp(self) -> None:
        self.observer = self.enterContext(psycopg.connect(autocommit=True))
        self.observer.execute("DROP TABLE IF EXISTS item; CREATE TABLE item (n int)")

    def assert_kept(self, *expected: int) -> None:
        rows = self.observer.execute("SELECT n FROM item ORDER BY n")
        self.assertEqual(tuple(n for (n,) in rows), expected)

    def test_a_first_batch_is_the_drivers_to_end(self) -> None:
        for driver in psycopg, psycopg2:
            with self.subTest(driver.__name__), driver.connect("") as connection:
                self.observer.execute("TRUNCATE item")
                for n, end in enumerate([connection.rollback, connection.commit] * 2):
                    run_batch(connection, [(ADD, [n])])
                    end()
                self.assert_kept(1, 3)

    def test_with_autocommit_a_batch_commits(self) -> None:
        for n, driver in enumerate([psycopg, psycopg2]):
            connection = driver.connect("")
            self.addCleanup(connection.close)
            connection.autocommit = True
            run_batch(connection, [(ADD, [n])])
        self.assert_kept(0, 1)

    def test_sqlalchemy_on_either_driver(self) -> None:
        for name in "psycopg", "psycopg2":
            engine = create_engine(f"postgresql+{name}://")
            self.addCleanup(engine.dispose)
            with self.subTest(name), Session(engine) as session, engine.connect() as connection:
                self.observer.execute("TRUNCATE item")
                for n, end in (1, session.rollback), (2, session.commit):
                    run_batch(session.connection(), [(ADD, [n])])
                    end()
                for n, end in (3, connection.rollback), (4, connection.commit):
                    run_batch(connection, [(ADD, [n])])
                    end()
                self.assert_kept(2, 4)

    def test_a_failed_batch_fails_the_transaction(self) -> None:
        with psycopg.connect() as connection:
            connection.execute("INSERT INTO item VALUES (1)")
            with self.assertRaisesRegex(BatchError, "invalid input syntax"):
                run_batch(connection, [(ADD, ["one"])])
            with self.assertRaises(psycopg.errors.InFailedSqlTransaction):
                connection.execute("SELECT 1")
        self.assert_kept()

    def test_both_may_prepare_statements(self) -> None:
        """psycopg deallocates all of them when it rolls back."""
        with psycopg.connect(prepare_threshold=0) as connection:
            for n, end in enumerate([connection.commit, connection.rollback] * 2):
                connection.execute("SELECT %s::int", [n])
                run_batch(connection, [(ADD, [n])] * 2)
                end()
        self.assert_kept(0, 0, 2, 2)

    def test_the_binding_refuses_what_it_cannot_send(self) -> None:
        with self.assertRaisesRegex(BatchError, "zero byte"):
            run_batch(self.observer, [(ADD, ["1\0"])])
        with self.assertRaisesRegex(BatchError, "type bytes"):
            run_batch(self.observer, [(ADD, [b"1"])])  # type: ignore[list-item]
        with psycopg.connect(client_encoding="LATIN1") as connection:
            self.assertRaisesRegex(BatchError, "UTF8", run_batch, connection, [])
        for name, stand_in in ("version", lambda: 90600), ("__impl__", "binary"):
            with patch.object(psycopg.pq, name, stand_in):
                self.assertRaisesRegex(BatchError, "same libpq", run_batch, self.observer, [])
        self.observer.close()
        self.assertRaisesRegex(BatchError, "closed", run_batch, self.observer, [])


if __name__ == "__main__":
    unittest.main()
