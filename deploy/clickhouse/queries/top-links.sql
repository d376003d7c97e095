-- The links that people clicked most in the last week.
SELECT domain, code, count() AS clicks
FROM terse_clicks FINAL
WHERE time >= now() - INTERVAL 7 DAY AND NOT bot
GROUP BY domain, code
ORDER BY clicks DESC, domain, code
LIMIT 20
