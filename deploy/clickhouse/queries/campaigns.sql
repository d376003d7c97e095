-- Each tag's clicks in the last month, by country and device together.
SELECT owner, arrayJoin(tags) AS tag, country, device, count() AS clicks
FROM terse_clicks FINAL
WHERE time >= now() - INTERVAL 30 DAY AND NOT bot
GROUP BY owner, tag, country, device
ORDER BY owner, tag, clicks DESC, country, device
