//! Hashes and verifies link passwords with Argon2id. A hash takes 19 MiB and tens of milliseconds,
//! so hashes are computed off the worker threads, and only a few at a time.

use std::{sync::Arc, thread};

use argon2::{ARGON2ID_IDENT, Argon2, Params, PasswordHasher, PasswordVerifier};
use terse_model::{OwnerId, PasswordHash};
use tokio::{sync::Semaphore, task::spawn_blocking};

use crate::{cluster::UnavailableReason, fair_share::FairBudget};

/// The most hashes that may wait per thread, which is a few seconds' work.
const MAX_WAITING: usize = 96;

/// The limit on hashing threads on any machine, since each takes its own memory.
const MAX_THREADS: usize = 8;

/// Bounded queues in front of the blocking threads that compute password hashes.
pub(crate) struct Passwords {
    threads: Arc<Semaphore>,
    /// The two queues are separate, so that guessing visitors cannot block the creation of links.
    hashing: Arc<FairBudget>,
    verifying: Semaphore,
    /// Limits verifications that hold or await a thread, so a hash waits for one round at most.
    guessing: Semaphore,
}

impl Default for Passwords {
    fn default() -> Self {
        let cores = thread::available_parallelism().map_or(1, |cores| cores.get());
        let threads = (cores / 2).clamp(1, MAX_THREADS);
        Self {
            threads: Semaphore::new(threads).into(),
            hashing: FairBudget::for_one_owner(threads * MAX_WAITING),
            verifying: Semaphore::new(threads * MAX_WAITING),
            guessing: Semaphore::new(threads),
        }
    }
}

impl Passwords {
    pub async fn hash(
        &self,
        owner: OwnerId,
        password: &str,
        salt: [u8; 16],
    ) -> Result<PasswordHash, UnavailableReason> {
        let password = normal(password);
        let work = move || {
            let hash = Argon2::default().hash_password_with_salt(password.as_bytes(), &salt);
            PasswordHash(hash.expect("the salt and the parameters are valid").to_string())
        };
        let mut queued = self.hashing.share(owner);
        queued.grow(1).map_err(|_| UnavailableReason::Overloaded)?;
        self.run(work).await
    }

    pub async fn verify(
        &self,
        hash: &PasswordHash,
        password: &str,
    ) -> Result<bool, UnavailableReason> {
        let (hash, password) = (hash.0.clone(), normal(password));
        let work = move || Argon2::default().verify_password(password.as_bytes(), hash.as_str());
        let _queued = self.verifying.try_acquire().map_err(|_| UnavailableReason::Overloaded)?;
        let _next = self.guessing.acquire().await;
        self.run(move || work().is_ok()).await
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, UnavailableReason> {
        let permit = self.threads.clone().acquire_owned().await;
        // The permit moves into the work, which continues even if the caller hangs up.
        spawn_blocking(move || (work(), drop(permit)).0)
            .await
            .map_err(|_| UnavailableReason::Overloaded)
    }
}

/// Accepts an imported hash, unless verifying against it would cost more than against ours.
pub(crate) fn adopt(text: &str) -> Option<PasswordHash> {
    let parsed = argon2::PasswordHash::new(text).ok()?;
    let (given, ours) = (Params::try_from(&parsed).ok()?, Params::DEFAULT);
    let is_cheap = given.m_cost() <= ours.m_cost()
        && given.t_cost() <= ours.t_cost()
        && given.p_cost() <= ours.p_cost();
    let is_whole = parsed.algorithm == ARGON2ID_IDENT && parsed.hash.is_some();
    (is_cheap && is_whole).then(|| PasswordHash(text.to_owned()))
}

/// Normalises to NFC, since keyboards differ in whether they compose an accent with its letter.
fn normal(password: &str) -> String {
    unicode_normalization::UnicodeNormalization::nfc(password).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_hash_accepts_its_password_however_it_was_typed() {
        let passwords = Passwords::default();
        let hash = passwords.hash(OwnerId::ADMIN, "café", [1; 16]).await.unwrap();
        assert!(hash.0.starts_with("$argon2id$v=19$m=19456,t=2,p=1$"), "{}", hash.0);
        assert_eq!(passwords.verify(&hash, "cafe\u{301}").await, Ok(true));
        assert_eq!(passwords.verify(&hash, "cafe").await, Ok(false));
        assert_eq!(passwords.verify(&PasswordHash(String::new()), "").await, Ok(false));

        assert_eq!(adopt(&hash.0).as_ref(), Some(&hash));
        for (ours, theirs) in
            [("m=19456", "m=4000000"), ("t=2", "t=99"), ("2id", "2d"), ("$argon", "")]
        {
            assert_eq!(adopt(&hash.0.replace(ours, theirs)), None, "{theirs}");
        }
    }
}
