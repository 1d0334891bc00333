-- One row: a policy's letters as they are stored, and its policy_index if the landscape has records.
-- As in evaluate, a letter may be in the other case, and a wildcard stands for the first letter of its entry.
-- An argument is bound where it is written here, so no column or alias has a name that a caller is likely to use.
CREATE OR REPLACE MACRO polyland.parse_policy(landscape_name, policy_text) AS TABLE
WITH polyland_arguments AS (
    SELECT
        landscape_name::VARCHAR AS polyland_landscape,
        policy_text::VARCHAR AS polyland_text,
        (FROM polyland.spaces AS polyland_space SELECT polyland_space WHERE stored_landscape = landscape_name) AS polyland_space,
        -- Nothing reads this. It makes DuckDB reject an argument that would have the wrong value in a subquery of one
        -- row: a window function, an unnest, or a volatile function such as random().
        row_number() OVER (ORDER BY landscape_name, policy_text) AS polyland_guard
),

polyland_letters AS (
    SELECT
        polyland_landscape,
        polyland_space.stored_alphabets AS alphabets,
        polyland_space.stored_strides AS strides,
        CASE
            WHEN polyland_landscape IS NULL OR polyland_text IS NULL THEN NULL
            WHEN polyland_space IS NULL
                THEN error(format('No landscape named ''{}'' has records or behaviours.', polyland_landscape))
            WHEN length(polyland_text) <> polyland_space.stored_length THEN error(format(
                'A policy of ''{}'' has {} letters, but ''{}'' has {}.',
                polyland_landscape, polyland_space.stored_length, polyland_text, length(polyland_text)
            ))
            WHEN len(alphabets) = 1 AND ltrim(polyland_text, alphabets[1]) = '' THEN polyland_text
            ELSE array_to_string(
                list_transform(
                    list_zip(
                        string_split(polyland_text, ''),
                        list_resize(alphabets, polyland_space.stored_length, alphabets[1])
                    ),
                    lambda pair, position: CASE
                        WHEN contains(pair[2], pair[1]) THEN pair[1]
                        WHEN contains(pair[2], upper(pair[1])) THEN upper(pair[1])
                        WHEN contains(pair[2], lower(pair[1])) THEN lower(pair[1])
                        WHEN pair[1] = '_' THEN pair[2][1]
                        ELSE error(format(
                            'Letter {} of ''{}'' is ''{}'', but in ''{}'' it must be one of {}.',
                            position, polyland_text, pair[1], polyland_landscape, pair[2]
                        ))
                    END
                ),
                ''
            )
        END AS letters
    FROM polyland_arguments
)

SELECT
    polyland_landscape AS request_landscape,
    letters AS request_policy,
    CASE
        WHEN strides IS NULL OR letters IS NULL THEN stored_index
        ELSE list_sum(
            list_transform(
                list_zip(string_split(letters, ''), list_resize(alphabets, len(strides), alphabets[1]), strides),
                lambda entry: (strpos(entry[2], entry[1]) - 1) * entry[3]
            )
        )::BIGINT
    END AS request_index
FROM polyland_letters
LEFT JOIN polyland.ranks ON stored_landscape = polyland_landscape AND stored_policy = letters
