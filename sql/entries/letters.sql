-- One row per entry and letter, with their names: from a table's labels, else from the stored model, else by number.
WITH named_spaces AS (
    SELECT
        spaces.*,
        from_json(content, '{"actions": "VARCHAR", "names": {"observations": ["VARCHAR"], "actions": ["VARCHAR"]}}')
            AS model
    FROM spaces
    LEFT JOIN models USING (landscape)
),

named_entries AS (
    SELECT
        landscape,
        sign,
        has_every_fitness,
        model.actions AS action_letters,
        model.names.actions AS action_names,
        unnest(range(length)) AS entry,
        unnest(list_resize(alphabets, length, alphabets[1])) AS alphabet,
        unnest(model.names.observations) AS observation_name,
        unnest(labels) AS entry_labels
    FROM named_spaces
),

named_letters AS (
    SELECT *, unnest(range(length(alphabet))) AS digit, unnest(string_split(alphabet, '')) AS letter
    FROM named_entries
)

SELECT
    landscape,
    sign,
    has_every_fitness,
    entry,
    alphabet,
    length(alphabet) AS radix,
    digit,
    letter,
    coalesce(entry_labels[1], observation_name, entry::VARCHAR) AS observation,
    coalesce(entry_labels[digit + 2], action_names[strpos(action_letters, letter)], letter) AS action
FROM named_letters
