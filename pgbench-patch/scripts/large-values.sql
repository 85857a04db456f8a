-- Sends four values of 1 MB in one batch, and reads each back. Needs no table.
-- The server makes the value, with its own quotes, so that it fits every -M mode.
SELECT quote_literal(repeat('x', 1024 * 1024)) AS value \gset
\beginbatch
SELECT :value::text;
SELECT :value::text;
SELECT :value::text;
SELECT :value::text;
\endbatch
