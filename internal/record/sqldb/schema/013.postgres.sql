-- ANALYZE copies sample values into pg_statistic, where no erasure reaches them. No query searches these columns.
-- Setting the type that a column has drops its samples, and rewrites nothing.
ALTER TABLE payloads ALTER body TYPE TEXT, ALTER masked TYPE TEXT;
ALTER TABLE payloads ALTER body SET STATISTICS 0, ALTER masked SET STATISTICS 0;
ALTER TABLE versions ALTER source TYPE BYTEA;
ALTER TABLE versions ALTER source SET STATISTICS 0;
ALTER TABLE forms ALTER sealed TYPE BYTEA;
ALTER TABLE forms ALTER sealed SET STATISTICS 0;
