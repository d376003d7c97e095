-- One link's people and bots in each hour, in UTC. The default domain is ''.
SELECT toStartOfHour(time) AS hour, countIf(NOT bot) AS clicks, countIf(bot) AS bots
FROM terse_clicks FINAL
WHERE domain = '' AND code = 'spring'
GROUP BY hour
ORDER BY hour
