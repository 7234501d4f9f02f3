-- Victims who shopped at a merchant in the month before their fraud, against what its size would give.
WITH seen AS (
    SELECT t.merchant, count(DISTINCT t.card) AS cards,
           count(DISTINCT CASE WHEN t.timestamp BETWEEN f.first_fraud - INTERVAL 30 DAY AND f.first_fraud - INTERVAL 3 DAY
                          THEN t.card END) AS victims
    FROM transactions t LEFT JOIN first_frauds f ON t.card = f.card
    GROUP BY t.merchant
), usual AS (SELECT sum(victims) / sum(cards) AS rate FROM seen)
SELECT merchant, (victims - cards * rate) / sqrt(cards * rate + 1) AS score
FROM seen CROSS JOIN usual
