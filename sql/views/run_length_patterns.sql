-- One row per stored behaviour, with its pattern. A file has either that column or its run-length encoding.
SELECT * EXCLUDE (run_letters, run_lengths) REPLACE (
    coalesce(
        pattern,
        array_to_string(list_transform(run_lengths, lambda run_length, run: repeat(run_letters[run], run_length)), '')
    ) AS pattern
)
FROM scanned
