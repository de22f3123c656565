//! `<pool>` and its `<member>` elements.

use uicom::platform::PoolParts;
use uicom_plan::system::{Pool, PoolMember};

use super::reader::{Reader, runtime_name};
use crate::claims::Unique;
use crate::diagnostic::{Checked, quoted};
use crate::element::Element;

const MAX_BUFFERS: u32 = PoolParts::MAX_BUFFERS as u32;
/// As for a heap. A member maps its pools in the window that also holds its stacks and connections.
const MAX_GIB: usize = 64;

impl<'a> Reader<'a> {
    pub(super) fn pool(&mut self, element: Element<'a>) -> Checked<()> {
        element.allow(&["name", "buffer_size", "contiguous"], &["member"])?;
        let name = self.pool_names.declare(runtime_name(element)?, ())?;
        let user = format!("pool {}", quoted(&name));
        if self.system.pools.len() == usize::from(PoolParts::MAX_POOLS) {
            let limit = PoolParts::MAX_POOLS;
            return Err(element.error(format!("a system may have at most {limit} pools")));
        }
        if let Some(extra) = element.children().nth(PoolParts::MAX_MEMBERS) {
            let limit = PoolParts::MAX_MEMBERS;
            return Err(extra.error(format!("a pool may have at most {limit} members")));
        }
        let mut pool = Pool {
            name,
            buffer_size: (element.require("buffer_size")?)
                .within(1..=PoolParts::MAX_BUFFER_SIZE as u32)?,
            contiguous: element.flag("contiguous", false)?,
            members: Vec::new(),
        };
        let (mut listed, errors) = (Unique::default(), self.errors.len());
        self.each(element.children(), |reader, member| {
            member.allow(&["pd", "credits", "max_borrowed"], &[])?;
            let name = member.require("pd")?;
            let pd = reader.pd_names.resolve(name, &user)?;
            let what = format_args!("member {} of {user}", quoted(name.text()));
            listed.claim(pd, name.span(), what)?;
            let count = |key| member.optional(key, |a| a.within(0..=MAX_BUFFERS));
            pool.members.push(PoolMember {
                pd,
                credits: count("credits")?.unwrap_or(0),
                max_borrowed: count("max_borrowed")?,
            });
            Ok(())
        });
        match pool.buffers() {
            0 if self.errors.len() == errors => {
                return Err(element.error(format!("{user} has no buffers")).help(
                    "it has one for each credit, as in <member pd=\"...\" credits=\"8\" />",
                ));
            }
            buffers if buffers > PoolParts::MAX_BUFFERS => {
                return Err(element.error(format!(
                    "{user} has {buffers} credits in all, and may have at most {MAX_BUFFERS}"
                )));
            }
            buffers if PoolParts::data_size(buffers, pool.buffer_size as usize) > MAX_GIB << 30 => {
                let message = format!("the buffers of {user} may take at most {MAX_GIB} GiB");
                return Err(element.error(message));
            }
            _ => self.system.pools.push(pool),
        }
        Ok(())
    }
}
