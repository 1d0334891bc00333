-- One row per block of consecutive behaviours, with a pattern that every policy of the block matches.
-- Behaviours are stored in the order of their tree, so those of a block share letters, and a policy matches few blocks.
-- A byte is shared if its AND over the block equals its OR. A block with a letter of several bytes matches any policy.
WITH bytes AS (
    SELECT
        stored_landscape,
        stored_block,
        bool_and(strlen(stored_pattern) = length(stored_pattern)) AS is_ascii,
        decode(bit_and(bits)::BLOB) AS and_bytes,
        decode(bit_or(bits)::BLOB) AS or_bytes
    FROM (
        SELECT *, if(strlen(stored_pattern) = length(stored_pattern), encode(stored_pattern)::BIT, NULL) AS bits
        FROM polyland.patterns
    )
    GROUP BY stored_landscape, stored_block
)

SELECT
    stored_landscape AS block_landscape,
    stored_block AS block_number,
    CASE
        WHEN is_ascii THEN array_to_string(
            list_transform(
                list_zip(string_split(and_bytes, ''), string_split(or_bytes, '')),
                lambda pair: if(pair[1] = pair[2], pair[1], '_')
            ),
            ''
        )
        ELSE '%'
    END AS block_pattern
FROM bytes
