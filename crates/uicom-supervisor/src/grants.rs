//! Tells a protection domain where to find what the system file grants it.

use uicom_plan::boot::{PAGE_SIZE, Span};
use uicom_plan::microkit::slot;
use uicom_plan::protocol::{IoPorts, Irq, Pool, PoolMember, Refusal, Region};
use uicom_plan::supervision::Console;
use uicom_plan::system::{PdId, Placement};

use crate::machine::Machine;
use crate::supervisor::Supervisor;

/// What an x86 kernel adds to the `vector` of an interrupt.
const FIRST_CPU_VECTOR: u8 = 48;

impl<M: Machine> Supervisor<M> {
    pub(crate) fn region(&self, pd: PdId, name: &str) -> Result<Region, Refusal> {
        let system = &self.plan.system;
        let map = (system[pd].maps.iter())
            .find(|map| system[map.region].name == name)
            .ok_or_else(|| {
                self.not_granted(self.name(pd), format_args!("memory region {name:?}"))
            })?;
        let variable = self.plan.contiguous.iter().position(|&it| it == map.region);
        Ok(Region {
            span: Span {
                start: map.vaddr,
                len: system[map.region].size,
            },
            phys_addr: match system[map.region].placement {
                Placement::At(address) => Some(address),
                _ => variable.map(|number| self.machine.phys_var(number)),
            },
            write: map.write,
        })
    }

    pub(crate) fn irq(&self, pd: PdId, id: u8) -> Result<Irq, Refusal> {
        let irq = (self.plan.system[pd].irqs.iter().find(|irq| irq.id == id))
            .ok_or_else(|| self.not_granted(self.name(pd), format_args!("interrupt {id}")))?;
        Ok(Irq {
            handler: slot::irq(id),
            cpu_vector: FIRST_CPU_VECTOR.wrapping_add(irq.vector),
        })
    }

    pub(crate) fn io_ports(&self, pd: PdId, id: u8) -> Result<IoPorts, Refusal> {
        let ports = (self.plan.system[pd].io_ports.iter().find(|it| it.id == id))
            .ok_or_else(|| self.not_granted(self.name(pd), format_args!("I/O port range {id}")))?;
        Ok(IoPorts {
            slot: slot::io_ports(id),
            first: ports.first,
            last: ports.last,
        })
    }

    pub(crate) fn find_pool(&self, pd: PdId, name: &str) -> Result<u8, Refusal> {
        let mut pools = self.plan.system.pools.iter();
        let number =
            pools.position(|it| it.name == name && it.members.iter().any(|it| it.pd == pd));
        let missing = || self.not_granted(self.name(pd), format_args!("pool {name:?}"));
        Ok(number.ok_or_else(missing)? as u8)
    }

    pub(crate) fn pool(&self, pd: PdId, number: u8) -> Result<Pool, Refusal> {
        let (pools, number) = (&self.plan.system.pools, usize::from(number));
        let spec = pools.get(number).ok_or(Refusal::Invalid)?;
        let own = spec.members.iter().position(|member| member.pd == pd);
        let (own, memory) = (own.ok_or(Refusal::Invalid)?, &self.plan.pools[number]);
        let mut members = [PoolMember::default(); _];
        for (place, (it, ledger)) in members
            .iter_mut()
            .zip(spec.members.iter().zip(&memory.ledgers))
        {
            *place = PoolMember {
                id: it.pd.0,
                credits: it.credits,
                max_borrowed: it.max_borrowed,
                ledger: ledger.start,
            };
        }
        let earlier = pools[..number].iter().filter(|it| it.contiguous).count();
        let variable = self.plan.contiguous.len() + earlier;
        Ok(Pool {
            buffer_size: spec.buffer_size,
            data: memory.data,
            phys_addr: spec.contiguous.then(|| self.machine.phys_var(variable)),
            private: memory.private[own],
            ledger_len: memory.ledgers[own].len,
            own: own as u8,
            member_count: spec.members.len() as u8,
            members,
        })
    }

    /// Gives `pd` the first of its spare pages that are enough. They are mapped already, and are
    /// neither zeroed nor guarded, so they serve for handlers and accounts but not for tasks.
    pub(crate) fn allocate(&mut self, pd: PdId, len: u64) -> Result<Span, Refusal> {
        let all = self[pd].running().ok_or(Refusal::Invalid)?.runtime.spare;
        let len = len.clamp(1, all.len + 1).next_multiple_of(PAGE_SIZE);
        let given = &mut self[pd].spare;
        let starts = [all.start]
            .into_iter()
            .chain(given.iter().map(|it| it.end()));
        let ends = given.iter().map(|it| it.start).chain([all.end()]);
        let gap = (0..)
            .zip(starts.zip(ends))
            .find(|(_, (start, end))| end - start >= len);
        let (index, (start, _)) = gap.ok_or(Refusal::Exhausted)?;
        given.insert(index, Span { start, len });
        Ok(given[index])
    }

    pub(crate) fn free(&mut self, pd: PdId, start: u64) -> Result<(), Refusal> {
        let given = &mut self[pd].spare;
        let index = given.iter().position(|it| it.start == start);
        given.remove(index.ok_or(Refusal::Invalid)?);
        Ok(())
    }
}
