-- One row per optimal behaviour. Networks are numbered from the best, so the global optima are 1 to $optimum_count.
SELECT pattern
FROM behaviours
WHERE network <= $optimum_count
