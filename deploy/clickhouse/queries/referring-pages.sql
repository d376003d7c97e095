-- The pages that sent people to one link. Statistics keep only their hosts.
SELECT cutQueryString(cutFragment(referrer)) AS page, count() AS clicks
FROM terse_clicks FINAL
WHERE domain = '' AND code = 'spring' AND NOT bot AND referrer != ''
GROUP BY page
ORDER BY clicks DESC, page
LIMIT 20
