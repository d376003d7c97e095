-- The networks that clicked most in the last day, to find a script that passes for a browser.
SELECT address, count() AS clicks, uniqExact(domain, code) AS links, uniqExact(agent) AS agents
FROM terse_clicks FINAL
WHERE time >= now() - INTERVAL 1 DAY AND NOT bot
GROUP BY address
ORDER BY clicks DESC, address
LIMIT 20
