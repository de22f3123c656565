//! The Rust module that tells programs where their connections and pools are.

use std::collections::BTreeSet;

use uicom_plan::system::{PdId, Pool, Service, System};

use super::names::fresh;

const TYPES: &str = include_str!("types.rs.in");
/// What a module cannot be called, even as a raw identifier.
const RESERVED: [&str; 5] = ["_", "crate", "self", "super", "Self"];

/// The constants of each protection domain.
pub(super) struct Constants(Vec<(BTreeSet<String>, String)>);

/// One end of a connection.
pub(super) struct End<'a> {
    pub(super) service: &'a Service,
    pub(super) peer: PdId,
    pub(super) connection: usize,
    pub(super) vaddr: u64,
    pub(super) channel: u8,
}

impl Constants {
    pub(super) fn new(system: &System) -> Self {
        let names = BTreeSet::from(["_".to_owned()]);
        Self(vec![(names, String::new()); system.pds.len()])
    }

    fn add(&mut self, pd: PdId, name: &str, kind: &str, fields: &[String]) {
        let (names, text) = &mut self.0[pd.index()];
        let name = fresh(names, &name.to_ascii_uppercase());
        *text += &format!("    pub const {name}: super::{kind} = super::{kind} {{\n");
        text.extend(fields.iter().map(|field| format!("        {field},\n")));
        *text += "    };\n";
    }

    pub(super) fn end(&mut self, pd: PdId, name: &str, end: End<'_>) {
        let Service {
            server,
            max_message,
            depth,
            ..
        } = end.service;
        let role = if *server == pd { "Server" } else { "Client" };
        let fields = [
            format!("role: uicom::platform::Role::{role}"),
            format!("geometry: uicom::Geometry::new({max_message}, {depth})"),
            format!("vaddr: {:#x}", end.vaddr),
            format!("channel: {}", end.channel),
            format!("peer: {}", end.peer.0),
            format!("connection: {}", end.connection),
        ];
        self.add(pd, name, "End", &fields);
    }

    /// The view that the member at `own` has: where the buffers are, and then each ledger.
    pub(super) fn pool(&mut self, number: usize, pool: &Pool, own: usize, vaddrs: &[u64]) {
        let members = pool.members.iter().zip(&vaddrs[1..]).map(|(member, ledger)| {
            format!(
                "            super::Member {{ id: {}, credits: {}, max_borrowed: {:?}, ledger: {ledger:#x} }},\n",
                member.pd.0, member.credits, member.max_borrowed
            )
        });
        let fields = [
            format!("number: {number}"),
            format!("buffer_size: {}", pool.buffer_size),
            format!("buffers: {}", pool.buffers()),
            format!("vaddr: {:#x}", vaddrs[0]),
            format!("own: {own}"),
            format!("members: &[\n{}        ]", String::from_iter(members)),
        ];
        self.add(pool.members[own].pd, &pool.name, "Pool", &fields);
    }

    pub(super) fn finish(self, system: &System) -> String {
        let mut modules = BTreeSet::from(RESERVED.map(String::from));
        let mut text = TYPES.to_owned();
        for (pd, (_, constants)) in system.pds.iter().zip(self.0) {
            if !constants.is_empty() {
                // Any other keyword may be a name, when it is raw.
                let name = fresh(&mut modules, &pd.name.to_ascii_lowercase());
                text += &format!("\n#[rustfmt::skip]\npub mod r#{name} {{\n{constants}}}\n");
            }
        }
        text
    }
}
