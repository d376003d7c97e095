//! Finds a visit's domain and link, and works out whether the result may be stale.

use http::request::Parts;
use terse_model::{
    BaseUrl, CaseRule, Destination, Domain, DomainId, HostName, Key, Registry, Spelling,
    path::{self, Candidate, VisitPath},
};

use super::{Visit, is_read};
use crate::{
    clock,
    cluster::{CachedLink, READ_TIMEOUT, UnavailableReason},
    http::{Worker, host_of},
    links::{LEASE_TIMEOUT, Links},
    telemetry::Tier,
};

/// The result of the search for a visit's link.
pub(super) enum Found<'a> {
    Link(Match<'a>),
    Nothing(DomainId),
    /// The domain was deleted, so every visit to it gets 410.
    Retired,
}

/// A link that a visit has found.
pub(super) struct Match<'a> {
    pub key: Key,
    pub cached: CachedLink,
    /// Whether the path names the link's code, apart from punctuation, and not a longer one.
    pub is_full_match: bool,
    /// The raw path after its code and a slash, if one follows the code.
    pub subpath: Option<&'a str>,
}

/// What the cache and the miss filter know about a visit, without a call to a node.
pub(super) enum InMemory {
    Cached(Key, CachedLink),
    /// The miss filter rules out every link that the path could mean on this domain.
    Absent(DomainId),
    /// The key is not cached and may have a link. Its domain and the rules were up to date.
    Uncached(Key),
}

impl InMemory {
    pub fn into_found(self) -> Option<(Found<'static>, Tier)> {
        match self {
            Self::Cached(key, cached) => {
                let link = Match { key, cached, is_full_match: true, subpath: None };
                Some((Found::Link(link), Tier::Cache))
            }
            Self::Absent(domain) => Some((Found::Nothing(domain), Tier::Filter)),
            Self::Uncached(_) => None,
        }
    }
}

impl Found<'_> {
    pub fn is_guarded(&self) -> bool {
        matches!(self, Self::Link(link) if link.cached.is_guarded())
    }

    /// Whether the visit to `path` that found this gets a preview. A prefix's link never gives one.
    pub fn is_previewed(&self, path: &VisitPath) -> bool {
        path.is_preview && !matches!(self, Self::Link(link) if !link.is_full_match)
    }

    /// A link with a visit limit may not be served stale. Nor may one that has not started, which
    /// must look absent, because an absence is never stale.
    fn may_serve_stale(&self) -> bool {
        match self {
            Self::Link(Match { cached, .. }) => !cached.is_limited() && !cached.is_early(),
            Self::Nothing(_) => false,
            Self::Retired => true,
        }
    }
}

impl<'a> Match<'a> {
    /// Returns the path that the link passes on to its destination.
    pub fn forwarded(&self) -> Option<&'a str> {
        self.subpath.filter(|_| self.cached.options().is_some_and(|options| options.forward_path))
    }

    /// A deleted or unstarted link stops the search, so that its visitors do not reach the link of
    /// a shorter code.
    fn ends_the_search(&self) -> bool {
        self.cached.location.is_none() || self.cached.is_early()
    }
}

/// Returns the domain that serves a `Host`.
#[inline]
pub(super) fn domain<'r>(worker: &Worker, registry: &'r Registry, host: &str) -> &'r Domain {
    let named = || {
        let mut buffer = [0; HostName::MAX_BYTES];
        let base_host = worker.settings.base_url.as_ref().map(BaseUrl::host);
        registry.domain_serving(normalized_host(host, &mut buffer)?, base_host)
    };
    registry.has_hosts().then(named).flatten().unwrap_or_else(|| registry.default_domain())
}

/// Returns `host` in lower case, without a port or a final dot.
pub(super) fn normalized_host<'a>(host: &str, buffer: &'a mut [u8]) -> Option<&'a str> {
    let name = host_name(host.as_bytes());
    let buffer = buffer.get_mut(..name.len())?;
    buffer.copy_from_slice(name);
    buffer.make_ascii_lowercase();
    str::from_utf8(buffer).ok()
}

/// Returns `authority` without a port or a final dot.
fn host_name(authority: &[u8]) -> &[u8] {
    let colon = authority.iter().rposition(|byte| *byte == b':');
    let name =
        &authority[..colon.filter(|_| !authority.ends_with(b"]")).unwrap_or(authority.len())];
    &name[..name.iter().rposition(|byte| *byte != b'.').map_or(0, |last| last + 1)]
}

/// A quick test for every redirect: it is false for nearly all that leave this service, and true
/// for all that stay. `host` is the request's.
#[inline]
pub(super) fn may_be_ours(worker: &Worker, registry: &Registry, host: &str, url: &[u8]) -> bool {
    fn name(authority: &[u8]) -> &[u8] {
        let name = host_name(authority);
        let www = name.split_at_checked(4).filter(|(start, _)| start.eq_ignore_ascii_case(b"www."));
        www.map_or(name, |(_, rest)| rest)
    }
    let mut parts = url.splitn(4, |byte| *byte == b'/').skip(2);
    let (authority, path) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let (target, base_url) = (name(authority), &worker.settings.base_url);
    let is_domain = || {
        let mut buffer = [0; HostName::MAX_BYTES];
        let host = normalized_host(str::from_utf8(authority).ok()?, &mut buffer)?;
        registry.domain_serving(host, None)
    };
    (target.eq_ignore_ascii_case(name(host.as_bytes()))
        || base_url.as_ref().is_some_and(|base| target == name(base.host().as_bytes()))
        || (registry.has_hosts() && is_domain().is_some()))
        && path.starts_with(worker.settings.base_path.trim_start_matches('/').as_bytes())
}

/// The fast path. Returns `None` if the slow path must decide: the request is not a GET or HEAD of
/// exactly one ASCII code, the meta group's or the range's lease is missing, the rules are not
/// loaded, the domain is retired, or the link may lead back to Terse.
pub(super) fn in_memory(worker: &Worker, head: &Parts, start: usize) -> Option<InMemory> {
    let code = path::as_ascii_code(&head.uri.path()[start..])?;
    let (links, now) = (worker.links().ok()?, clock::now());
    if !is_read(&head.method) || !links.cluster().has_fresh_catalog(now) {
        return None;
    }
    let (registry, host) = (links.cluster().registry.load(), host_of(&head.uri, &head.headers));
    let Domain { id: domain, retired, settings, .. } = domain(worker, &registry, host);
    let code = if settings.case == CaseRule::Folded { code.folded().ok()? } else { code };
    let key = (!retired).then_some(Key { domain: *domain, code })?;
    if let Some(cached) = links.cached(&key, now)? {
        let url = cached.location.as_ref();
        let may_loop = url.is_some_and(|url| may_be_ours(worker, &registry, host, url.as_bytes()));
        return (!may_loop).then_some(InMemory::Cached(key, cached));
    }
    if !links.is_filtered_out(&key, false) {
        return Some(InMemory::Uncached(key));
    }
    // `/` and `~` separate the parts of a code, so the link of a prefix might match.
    let has_parts = key.code.as_str().contains(['/', '~']);
    let mut others = settings.case.spellings(&key.code).filter(|other| other.code != key.code);
    let is_absent = |Spelling { code, alias_only }| {
        links.is_filtered_out(&Key { domain: *domain, code }, alias_only)
    };
    (!has_parts && others.all(is_absent)).then_some(InMemory::Absent(*domain))
}

impl Visit {
    /// Finds the link for `path`. The result is stale if the domains or rules may be outdated.
    /// `uncached_key` comes from [`InMemory::Uncached`].
    pub(super) async fn find<'a>(
        &self,
        links: &Links,
        host: &str,
        path: &VisitPath<'a>,
        uncached_key: Option<Key>,
    ) -> Result<(Found<'a>, Tier), UnavailableReason> {
        let cluster = links.cluster();
        // `in_memory` gives an `uncached_key` only after it has found the catalog fresh.
        let has_fresh_catalog =
            uncached_key.is_some() || cluster.wait_until_current(LEASE_TIMEOUT).await;
        if !has_fresh_catalog && may_use_last_known(links) {
            let (found, _) = self.search(links, host, path, None).await?;
            if found.may_serve_stale() {
                return Ok((found, Tier::Stale));
            }
        }
        // An answer that must not be stale is worth the wait for an election.
        if !has_fresh_catalog && !cluster.wait_until_current(READ_TIMEOUT).await {
            use UnavailableReason::{NoLeader, Starting};
            return Err(if cluster.rule_cache.is_loaded() { NoLeader } else { Starting });
        }
        match self.search(links, host, path, uncached_key).await? {
            (found, tier) if tier != Tier::Stale || found.may_serve_stale() => Ok((found, tier)),
            (Found::Link(link), _) => {
                let deadline = clock::now() + READ_TIMEOUT;
                let found = match Box::pin(links.client.read(&link.key, deadline)).await? {
                    Some(record) => Found::Link(Match { cached: links.to_cached(record), ..link }),
                    None => Found::Nothing(link.key.domain),
                };
                Ok((found, Tier::Replica))
            }
            _ => Err(UnavailableReason::NoLeader),
        }
    }

    /// Tries, in order: the full code, with and without a sentence's punctuation; the longest
    /// prefix that forwards paths; the domain's fallback, if its URL has `{code}`; the longest
    /// other prefix.
    ///
    /// A candidate is tried only when the earlier ones are known to be absent, so that an outage
    /// can never send a visitor to a similar code's link.
    async fn search<'a>(
        &self,
        links: &Links,
        host: &str,
        path: &VisitPath<'a>,
        uncached_key: Option<Key>,
    ) -> Result<(Found<'a>, Tier), UnavailableReason> {
        let (domain, case, is_retired) = {
            let registry = links.cluster().registry.load();
            let domain = domain(&self.worker, &registry, host);
            (domain.id, domain.settings.case, domain.retired)
        };
        let mut costliest = Tier::Filter;
        if is_retired {
            return Ok((Found::Retired, costliest));
        }
        let mut prefix = None::<Match>;
        'search: for candidate in &path.candidates {
            for Spelling { code, alias_only } in case.spellings(&candidate.code) {
                let key = Key { domain, code };
                let (cached, tier) =
                    links.look_up(&key, alias_only, uncached_key.as_ref() == Some(&key)).await?;
                let is_found = cached.is_some();
                let Some(cached) = cached.filter(|cached| cached.is_alias || !alias_only) else {
                    // This counts as fresh: an absence is never stale, and no edit changes whether
                    // a link is an alias.
                    costliest = costliest.max(tier.min(Tier::Replica));
                    // The other spelling has a link that is not an alias. Answer 404 instead of
                    // trying a shorter code.
                    if is_found && prefix.is_none() {
                        return Ok((Found::Nothing(domain), costliest));
                    }
                    continue;
                };
                costliest = costliest.max(tier);
                let Candidate { is_full_match, subpath, .. } = *candidate;
                let link = Match { key, cached, is_full_match, subpath };
                // Another owner's shorter code must not take visits from under a longer one.
                let may_win = prefix.as_ref().is_none_or(|longer| {
                    longer.cached.attribution.owner == link.cached.attribution.owner
                });
                if link.ends_the_search() && prefix.is_some() {
                    break 'search;
                }
                if may_win
                    && (is_full_match || link.forwarded().is_some() || link.ends_the_search())
                {
                    return Ok((Found::Link(link), costliest));
                }
                prefix.get_or_insert(link);
                break;
            }
        }
        let falls_back = || fallback(links, domain).is_some_and(|url| url.has_code_placeholder());
        let found = prefix.filter(|_| !falls_back()).map_or(Found::Nothing(domain), Found::Link);
        Ok((found, costliest))
    }
}

/// Returns where a domain's unknown codes lead.
pub(super) fn fallback(links: &Links, domain: DomainId) -> Option<Destination> {
    links.cluster().registry.load().domain(domain)?.settings.fallback.clone()
}

/// Whether there are domains and rules to fall back on, no older than a stale answer may be.
pub(super) fn may_use_last_known(links: &Links) -> bool {
    let cluster = links.cluster();
    let last_fresh = cluster.registry.outdated_since().unwrap_or(cluster.meta.last_fresh());
    cluster.rule_cache.is_loaded() && clock::now().since(last_fresh) < links.stale_for
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_known_however_it_is_spelt() {
        let plain =
            |host: &str| normalized_host(host, &mut [0; HostName::MAX_BYTES]).map(String::from);
        for host in ["go.example", "Go.EXAMPLE:8080", "go.example.", "go.example.:"] {
            assert_eq!(plain(host).unwrap(), "go.example");
        }
        for host in ["[2001:DB8::1]", "[2001:db8::1]:443"] {
            assert_eq!(plain(host).unwrap(), "[2001:db8::1]");
        }
        assert_eq!(plain(&"a".repeat(300)), None);
    }
}
