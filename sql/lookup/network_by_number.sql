-- One row: the exact size of the network $network, and whether it is a global optimum.
SELECT size_exact, is_global
FROM networks
WHERE network = $network
