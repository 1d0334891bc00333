-- One row: the number of files, if each has its hash. Otherwise an error that names one.
SELECT CASE
    WHEN count(*) FILTER (actual.hash IS DISTINCT FROM expected.hash) = 0 THEN count(*)
    ELSE error(
        min(expected.filename) FILTER (actual.hash IS DISTINCT FROM expected.hash)
        || ' is missing or does not match its hash. Run polyland verify, and then polyland schema again.'
    )
END
FROM expected
LEFT JOIN actual ON parse_path(actual.filename)[-3:] = parse_path(expected.filename)[-3:]
