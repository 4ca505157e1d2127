//! Why Redis could not be started.

/// Why Redis could not be started.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RedisError {
    /// There is no `redis-server` on `PATH`.
    #[error(
        "redis-server is not on PATH; install Redis 7.0 or later, \
         for instance with `apt install redis-server` or `brew install redis`"
    )]
    NotInstalled,
    /// The server exited, or stayed silent, in place of accepting connections.
    #[error("redis-server did not start (version 7.0 or later is needed); it wrote:\n{log}")]
    #[non_exhaustive]
    DidNotStart {
        /// The last lines that it wrote.
        log: String,
    },
    /// The temporary directory is missing, full or not writable.
    #[error(
        "cannot write Redis's files in the temporary directory {}: {cause}; \
         set TMPDIR to a writable directory with free space",
        directory.display()
    )]
    #[non_exhaustive]
    TemporaryDirectory {
        /// The directory, which `TMPDIR` names.
        directory: std::path::PathBuf,
        /// What the system said.
        cause: std::io::Error,
    },
    /// A socket or a process could not be set up.
    #[error("could not set up Redis: {0}")]
    Io(#[from] std::io::Error),
}
