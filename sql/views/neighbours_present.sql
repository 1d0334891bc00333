-- One row per ordered pair of neighbours that are both in a table with missing policies.
SELECT candidates.*
FROM candidates
SEMI JOIN stored
    ON stored.landscape = candidates.landscape AND stored.policy_index = candidates.neighbour_index
