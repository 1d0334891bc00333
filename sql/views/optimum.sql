-- One row per landscape that has networks: the smallest policy of the best network, which is a proven optimum.
SELECT
    landscape,
    representative AS policy,
    fitness,
    fitness AS bound,
    true AS is_proven,
    false AS is_stochastic
FROM stored_networks
WHERE network = 1
