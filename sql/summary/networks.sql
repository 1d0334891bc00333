-- One row per network among the $network_count best, the $lonn_count best LONNs, and the largest network.
WITH large_networks AS (
    (SELECT network, size_exact FROM networks ORDER BY size DESC, network LIMIT 1)
    -- From 2^53, unequal sizes may share one double.
    UNION (SELECT network, size_exact FROM networks WHERE size >= 2 ** 53)
),
selected AS (
    SELECT network FROM networks WHERE network <= $network_count
    UNION (SELECT network FROM networks WHERE is_lonn ORDER BY network LIMIT $lonn_count)
    UNION (SELECT network FROM large_networks ORDER BY size_exact::BIGNUM DESC, network LIMIT 1)
)
SELECT network, level, fitness, size_exact, completing_share, is_lonn, is_global, representative
FROM networks
SEMI JOIN selected USING (network)
ORDER BY network
