-- One row per policy and shift, which adds a step to one digit, cyclically. It is a move for a range of digits.
WITH moves AS (
    SELECT landscape, unnest(shifts, recursive := true)
    FROM (SELECT unnest(landscapes) AS landscape, shifts FROM spaces)
),

shifted_digits AS (
    SELECT *, policy_index // stride % radix AS digit, if(digit + step < radix, step, step - radix) AS change
    FROM stored
    JOIN moves USING (landscape)
)

SELECT
    landscape,
    policy_index,
    policy_index + change * stride AS neighbour_index,
    entry,
    alphabet[digit + change + 1] AS letter,
    least(greatest(digit, first_digit), last_digit) = digit AS is_move
FROM shifted_digits
