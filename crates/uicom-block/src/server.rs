//! The server, which keeps each client in its partition and its requests in order.

use core::mem;
use core::ops::Range;

use heapless::{Vec, VecView};
use uicom::{
    Buffer, Caller, ConnectionId, Handler, Listener, Pool, Progress, Reply, Select, Server,
};

use crate::drive::{Drive, Operation, Request};
use crate::error::Error;
use crate::partition::{Partition, overlap};
use crate::protocol::{Block, BlockServer, Failure, MAX_OPEN, SECTOR_SIZE};

/// How many calls to take between looks at the drive.
const BUDGET: u32 = 16;

/// Serves each client of `listener` its partition of `drive`, for ever. Clients take turns at the
/// drive, a request each. It needs no heap, and about 4 KiB of stack for each partition.
///
/// It fails at once if partitions overlap, or do not fit the disk.
pub fn serve<const N: usize>(
    listener: Listener,
    mut drive: impl Drive,
    partitions: [Partition; N],
) -> Result<(), Error> {
    let mut all = Vec::<Client, N>::new();
    lay_out(&mut drive, &partitions, &mut all)?;
    let clients = Clients {
        all: &mut all,
        next: 0,
        has_lost_writes: false,
    };
    let mut server = Server::new(listener, BlockServer::new(clients))?;
    let mut select = Select::new();
    loop {
        let is_idle = server.poll(BUDGET) != Progress::More;
        if !server.service_mut().advance(&mut drive) && is_idle {
            match drive.source() {
                Some(source) => select.ready(&mut [&mut server, source])?,
                None => select.ready(&mut [&mut server])?,
            };
        }
    }
}

/// Adds a client for each partition. They are large, so they are made where they stay, and this has
/// a frame of its own.
#[inline(never)]
fn lay_out(
    drive: &mut impl Drive,
    partitions: &[Partition],
    all: &mut VecView<Client>,
) -> Result<(), Error> {
    let needs_table = partitions.iter().any(Partition::needs_table);
    let table = needs_table.then(|| drive.first_sector()).transpose()?;
    for partition in partitions {
        let client = partition.client;
        let others = all.iter().map(|other| (other.name, &other.sectors));
        let sectors = partition.locate(drive.sectors(), table.as_ref(), others);
        let added = all.push(Client {
            name: client,
            sectors: sectors.map_err(|cause| Error::Partition { client, cause })?,
            connection: None,
            pool: None,
            open: Vec::new(),
            running: 0,
            sent: 0,
        });
        assert!(added.is_ok(), "there is room for each partition");
    }
    Ok(())
}

struct Clients<'a> {
    all: &'a mut [Client],
    /// Whose turn it is at the drive.
    next: usize,
    /// After a failed flush, a cache may have dropped writes that a later one would seem to cover.
    has_lost_writes: bool,
}

struct Client {
    name: &'static str,
    sectors: Range<u64>,
    /// The newest, which alone is served.
    connection: Option<ConnectionId>,
    /// That of its latest buffer.
    pool: Option<Pool>,
    /// Oldest first. There is room for those that an earlier instance has left running.
    open: Vec<Open, { 2 * MAX_OPEN }>,
    /// How many of those, from the first, the drive has.
    running: usize,
    /// How many it has sent, which numbers them.
    sent: u32,
}

/// A request that has not been answered.
struct Open {
    number: u32,
    operation: Operation,
    /// On the disk.
    sectors: Range<u64>,
    /// Void while the drive has it.
    buffer: Buffer,
    reply: AnyReply,
}

enum AnyReply {
    Transfer(Reply<Result<Buffer, Failure>>),
    Flush(Reply<Result<(), Failure>>),
}

impl AnyReply {
    fn caller(&self) -> &Caller {
        match self {
            Self::Transfer(reply) => reply.caller(),
            Self::Flush(reply) => reply.caller(),
        }
    }

    /// A client that has gone needs no answer.
    fn send(self, outcome: Result<Buffer, Failure>) {
        match self {
            Self::Transfer(reply) => drop(reply.send(outcome)),
            Self::Flush(reply) => drop(reply.send(outcome.map(drop))),
        }
    }
}

impl Open {
    /// Whether the order of the two matters.
    fn depends_on(&self, other: &Self) -> bool {
        match (self.operation, other.operation) {
            (Operation::Read, Operation::Read | Operation::Flush) => false,
            (Operation::Flush, _) | (_, Operation::Flush) => true,
            _ => overlap(&self.sectors, &other.sectors),
        }
    }
}

impl Client {
    /// The disk's sectors for `len` bytes at the partition's `sector`.
    fn locate(&self, sector: u64, len: usize) -> Result<Range<u64>, Failure> {
        if len == 0 || !len.is_multiple_of(SECTOR_SIZE) {
            return Err(Failure::Misaligned);
        }
        let start = self.sectors.start.saturating_add(sector);
        let end = start.saturating_add((len / SECTOR_SIZE) as u64);
        (end <= self.sectors.end)
            .then_some(start..end)
            .ok_or(Failure::OutOfRange)
    }

    /// Its oldest waiting request, unless that must wait for one that is running.
    fn next_request(&mut self, place: usize) -> Option<Request> {
        let (running, waiting) = self.open.split_at_mut(self.running);
        let next = waiting.first_mut().filter(|_| running.len() < MAX_OPEN)?;
        if running.iter().any(|other| next.depends_on(other)) {
            return None;
        }
        self.running += 1;
        Some(Request {
            operation: next.operation,
            sector: next.sectors.start,
            buffer: mem::take(&mut next.buffer),
            tag: (place, next.number),
        })
    }
}

impl Clients<'_> {
    /// Answers what has finished, and starts what can start. It says whether there was any.
    fn advance(&mut self, drive: &mut impl Drive) -> bool {
        let mut has_worked = false;
        while let Some((request, outcome)) = drive.take_finished() {
            self.finish(request, outcome);
            has_worked = true;
        }
        let mut passed = 0;
        while passed < self.all.len() && drive.has_room() {
            let place = self.next;
            self.next = (place + 1) % self.all.len();
            passed += 1;
            if let Some(request) = self.all[place].next_request(place) {
                drive.start(request);
                (passed, has_worked) = (0, true);
            }
        }
        has_worked
    }

    fn finish(&mut self, request: Request, mut outcome: Result<(), Failure>) {
        if request.operation == Operation::Flush {
            self.has_lost_writes |= outcome.is_err();
            outcome = outcome.and((!self.has_lost_writes).then_some(()).ok_or(Failure::Io));
        }
        let (place, number) = request.tag;
        let client = &mut self.all[place];
        let index = client.open.iter().position(|open| open.number == number);
        let open = client
            .open
            .remove(index.expect("only the server makes requests"));
        client.running -= 1;
        open.reply.send(outcome.map(|()| request.buffer));
    }

    fn place_of(&self, caller: &Caller) -> Result<usize, Failure> {
        let place = self.all.iter().position(|it| it.name == caller.name());
        let place = place.ok_or(Failure::NoPartition)?;
        let is_newest = self.all[place].connection == Some(caller.connection());
        is_newest.then_some(place).ok_or(Failure::Replaced)
    }

    fn accept(&mut self, operation: Operation, sector: u64, buffer: Buffer, reply: AnyReply) {
        let (place, sectors) = match self.check(reply.caller(), operation, sector, &buffer) {
            Ok(checked) => checked,
            Err(failure) => return reply.send(Err(failure)),
        };
        let client = &mut self.all[place];
        client.pool = buffer.pool().or(client.pool);
        client.sent = client.sent.wrapping_add(1);
        let open = Open {
            number: client.sent,
            operation,
            sectors,
            buffer,
            reply,
        };
        if let Err(open) = client.open.push(open) {
            open.reply.send(Err(Failure::Busy));
        }
    }

    /// The caller's place, and the sectors of the disk that it may have meant.
    fn check(
        &self,
        caller: &Caller,
        operation: Operation,
        sector: u64,
        buffer: &Buffer,
    ) -> Result<(usize, Range<u64>), Failure> {
        let place = self.place_of(caller)?;
        if operation == Operation::Flush {
            return Ok((place, 0..0));
        }
        let sectors = self.all[place].locate(sector, buffer.len())?;
        let mut others = (self.all.iter().enumerate()).filter(|&(other, _)| other != place);
        match others.any(|(_, other)| other.pool == buffer.pool()) {
            true => Err(Failure::SharedPool),
            false => Ok((place, sectors)),
        }
    }
}

impl Block for Clients<'_> {
    fn sectors(&mut self, caller: &Caller) -> Result<u64, Failure> {
        let sectors = &self.all[self.place_of(caller)?].sectors;
        Ok(sectors.end - sectors.start)
    }

    fn read(&mut self, sector: u64, buffer: Buffer, reply: Reply<Result<Buffer, Failure>>) {
        self.accept(Operation::Read, sector, buffer, AnyReply::Transfer(reply));
    }

    fn write(&mut self, sector: u64, buffer: Buffer, reply: Reply<Result<Buffer, Failure>>) {
        self.accept(Operation::Write, sector, buffer, AnyReply::Transfer(reply));
    }

    fn flush(&mut self, reply: Reply<Result<(), Failure>>) {
        self.accept(
            Operation::Flush,
            0,
            Buffer::default(),
            AnyReply::Flush(reply),
        );
    }

    fn client_joined(&mut self, caller: &Caller) {
        if let Some(client) = self.all.iter_mut().find(|it| it.name == caller.name()) {
            client.connection = Some(caller.connection());
            for open in client.open.drain(client.running..) {
                open.reply.send(Err(Failure::Replaced));
            }
        }
    }
}

#[cfg(test)]
mod tests;
