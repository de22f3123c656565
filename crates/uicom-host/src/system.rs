//! A set of domains, and their broker.

use std::process::{Child, Command};
use std::sync::{Arc, Mutex, mpsc};
use std::{fmt, io, thread};

use uicom_plan::protocol::Ending;

use crate::broker::{Broker, Caller};
use crate::client::Client;
use crate::domain::Domain;
use crate::memory::Scope;
use crate::options::{Member, Options};
use crate::runtime::Runtime;
use crate::socket::{MAX_PACKET, Socket};
use crate::sync::lock;

/// A set of [`Domain`]s that find each other's services by name.
///
/// Any domain may connect to or listen on any name. Two systems share nothing, so tests that each
/// make their own can run at once.
///
/// ```
/// use uicom::Channel;
///
/// let system = uicom_host::System::new();
/// let mut client = Channel::<u32>::new(system.domain("client").connect("numbers")?);
/// client.try_send(7)?;
///
/// let connection = system.domain("server").listen("numbers")?.accept()?;
/// assert_eq!(connection.peer().name(), "client");
/// assert_eq!(Channel::<u32>::new(connection).recv(), Ok(7));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct System(Arc<Mutex<Broker>>);

impl System {
    /// A system within this process.
    pub fn new() -> Self {
        Self(Arc::new(Broker::new(Scope::Threads).into()))
    }

    /// A system that can also have domains in [other processes](System::spawn_process). Each of its
    /// domains and connections takes a file descriptor of this one.
    pub fn with_processes() -> Self {
        Self(Arc::new(Broker::new(Scope::Processes).into()))
    }

    /// Sets the options of later connections to `service`.
    pub fn set_options(&self, service: &str, options: impl Into<Options>) -> &Self {
        lock(&self.0).set_options(service, options.into());
        self
    }

    /// Declares a pool, as a `<pool>` of a system file does. Its memory is never freed.
    ///
    /// A client that connects before its server listens takes that server to be the member with the
    /// service's name.
    pub fn add_pool(&self, name: &str, buffer_size: usize, members: &[Member]) -> io::Result<()> {
        lock(&self.0).add_pool(name, buffer_size, members)
    }

    /// A new domain. Ids count from zero, in the order of these calls.
    ///
    /// Channels refer to their platform for ever, so each domain leaks about 8 KiB.
    ///
    /// # Panics
    ///
    /// If there is no memory for it.
    pub fn domain(&self, name: &str) -> Domain {
        let caller = lock(&self.0)
            .add_domain(name)
            .expect("no memory for a domain");
        let runtime = Runtime::start(Client::Local(self.0.clone(), caller));
        Domain(runtime.expect("the broker knows it"))
    }

    /// Starts `command` as a new domain, which it finds with [`Domain::inherited`]. The system must
    /// be one [with processes](System::with_processes).
    ///
    /// When that process ends, its peers find whatever it has not closed crashed. It is killed when
    /// this one ends.
    pub fn spawn_process(&self, name: &str, command: Command) -> io::Result<Child> {
        self.serve(name, || Socket::spawn(command))
    }

    /// A domain in this process that reaches the broker as one in another would.
    #[doc(hidden)]
    pub fn domain_over_socket(&self, name: &str) -> io::Result<Domain> {
        Domain::over(self.serve(name, Socket::pair)?)
    }

    /// Answers a new domain's requests on a thread, which lasts as long as the domain. `open` runs
    /// there, and gives the socket and this call's result.
    fn serve<T: Send + 'static>(
        &self,
        name: &str,
        open: impl FnOnce() -> io::Result<(Socket, T)> + Send + 'static,
    ) -> io::Result<T> {
        if lock(&self.0).scope() != Scope::Processes {
            let text = "only a system from `System::with_processes` can have other processes";
            return Err(io::Error::new(io::ErrorKind::Unsupported, text));
        }
        let (system, caller) = (self.clone(), lock(&self.0).add_domain(name)?);
        let (opened, result) = mpsc::channel();
        let serve = move || match open() {
            Ok((socket, value)) => {
                let _ = opened.send(Ok(value));
                system.answer_all(&socket, caller);
            }
            Err(error) => drop(opened.send(Err(error))),
        };
        thread::Builder::new()
            .name("uicom broker".into())
            .spawn(serve)?;
        result.recv().map_err(io::Error::other)?
    }

    fn answer_all(&self, socket: &Socket, caller: Caller) {
        let mut buffer = vec![0; MAX_PACKET];
        while let Ok((bytes, _)) = socket.receive(&mut buffer)
            && let Ok(request) = postcard::from_bytes(bytes)
        {
            let reply = lock(&self.0).answer(caller, request);
            if socket.send(&reply.bytes, &reply.memory).is_err() {
                break;
            }
        }
        lock(&self.0).reclaim(caller.pd, Ending::Faulted);
    }
}

impl Default for System {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("System").finish_non_exhaustive()
    }
}
