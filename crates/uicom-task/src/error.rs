//! Why tasks, or a task, could not be started.

/// Why tasks, or a task, could not be started. It converts to [`uicom_pd::Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A task was spawned outside [`run`](crate::run()).
    #[error("{NOT_RUNNING}")]
    NotRunning,
    /// [`run`](crate::run()) was called within itself.
    #[error("{ALREADY_RUNNING}")]
    AlreadyRunning,
    /// The platform is Linux, where nothing can preempt a task.
    #[error("{ON_LINUX}")]
    Unsupported,
    /// The runtime refused. For [`OutOfResources`](uicom::Error::OutOfResources), there is no
    /// memory for a stack, or the domain's stacks already take 16 MiB.
    #[error(transparent)]
    Runtime(#[from] uicom::Error),
}

const NOT_RUNNING: &str = "a task can be spawned only within `uicom_task::run`";
const ALREADY_RUNNING: &str = "`uicom_task::run` was called within itself";
const ON_LINUX: &str = "preemptive tasks need uicom's kernel, and the platform is Linux";

impl From<Error> for uicom_pd::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::NotRunning => NOT_RUNNING.into(),
            Error::AlreadyRunning => ALREADY_RUNNING.into(),
            Error::Unsupported => ON_LINUX.into(),
            Error::Runtime(error) => error.into(),
        }
    }
}
