//! `<service>` and its `<client>` elements.

use uicom::Geometry;
use uicom_plan::system::{Budget, Client, Doorbell, MAX_CONNECTIONS, PdId, Service, ServiceId};

use super::reader::{Reader, next_index, runtime_name};
use crate::claims::Unique;
use crate::description::{ClientPlaces, ServicePlaces};
use crate::diagnostic::{Checked, Diagnostic, quoted};
use crate::element::{Attribute, Element};

/// A protection domain learns which of its services have a client waiting from one 64-bit word.
const MAX_SERVICES_PER_PD: usize = 64;

const DOORBELLS: [(&str, Doorbell); 6] = [
    ("auto", Doorbell::Auto),
    ("uintr", Doorbell::Uintr),
    ("osse-uintr", Doorbell::OsseUintr),
    ("frame", Doorbell::Frame),
    ("notification", Doorbell::Notification),
    ("endpoint", Doorbell::Endpoint),
];

impl<'a> Reader<'a> {
    pub(super) fn service(&mut self, element: Element<'a>) -> Checked<()> {
        element.allow(
            &[
                "name",
                "server",
                "max_message",
                "depth",
                "doorbell",
                "reply_doorbell",
                "check_interface",
            ],
            &["client"],
        )?;
        let id = ServiceId(next_index(&self.system.services));
        let name = self.service_names.declare(runtime_name(element)?, id)?;
        let user = format!("service {}", quoted(&name));
        let attribute = element.require("server")?;
        let server = self.pd_names.resolve(attribute, &user)?;
        let served = self
            .system
            .services
            .iter()
            .filter(|other| other.server == server);
        if served.count() == MAX_SERVICES_PER_PD {
            let limit =
                format!("a protection domain may serve at most {MAX_SERVICES_PER_PD} services");
            return Err(attribute.error(limit));
        }
        let geometry = geometry(element)?;
        // A service's doorbells are checked even if every client has its own.
        doorbell(element, "doorbell")?;
        doorbell(element, "reply_doorbell")?;

        let mut listed = Unique::default();
        let (mut clients, mut places) = (Vec::new(), Vec::new());
        let is_checked = element.flag("check_interface", true)?;
        self.each(element.children(), |reader, client| {
            client.allow(
                &[
                    "pd",
                    "doorbell",
                    "reply_doorbell",
                    "connections",
                    "budget",
                    "period",
                    "check_interface",
                ],
                &[],
            )?;
            let name = client.require("pd")?;
            let pd = reader.pd_names.resolve(name, &user)?;
            if pd == server {
                let message = format!("the server of {user} cannot be its client too");
                return Err(name.error(message).related(attribute.span(), "the server"));
            }
            listed.claim(
                pd,
                name.span(),
                format_args!("client {} of {user}", quoted(name.text())),
            )?;
            clients.push(Client {
                pd,
                doorbell: reader.doorbell_to(server, [client, element], "doorbell")?,
                reply_doorbell: reader.doorbell_to(pd, [client, element], "reply_doorbell")?,
                connections: client
                    .optional("connections", |a| a.within(1..=MAX_CONNECTIONS))?
                    .unwrap_or(1),
                budget: budget(client)?,
            });
            places.push(ClientPlaces {
                name: name.span(),
                is_checked: client.flag("check_interface", is_checked)?,
            });
            Ok(())
        });
        if element.children().next().is_none() {
            let warning = Diagnostic::warning(element.span(), format!("{user} has no clients"));
            self.warnings
                .push(warning.help("list each that may connect, as <client pd=\"...\" />"));
        }
        self.services.push(ServicePlaces {
            element: element.span(),
            max_message: element.get("max_message").map(Attribute::span),
            has_depth: element.get("depth").is_some(),
            clients: places,
        });
        self.system.services.push(Service {
            name,
            server,
            max_message: geometry.max_message() as u32,
            depth: geometry.depth() as u32,
            clients,
        });
        Ok(())
    }

    /// The doorbell towards `receiver`, from the first of `elements` that has the attribute `key`.
    fn doorbell_to(
        &mut self,
        receiver: PdId,
        elements: [Element<'a>; 2],
        key: &str,
    ) -> Checked<Doorbell> {
        let Some(element) = elements
            .into_iter()
            .find(|element| element.get(key).is_some())
        else {
            return Ok(Doorbell::Auto);
        };
        let (kind, attribute) = (doorbell(element, key)?, element.require(key)?);
        // Whether hardware or the kernel delivers user interrupts is a mode of the receiving thread.
        if matches!(kind, Doorbell::Uintr | Doorbell::OsseUintr) {
            let (first_kind, first) = self
                .delivery
                .entry(receiver)
                .or_insert((kind, attribute.extent()));
            if *first_kind != kind {
                let name = quoted(&self.system[receiver].name);
                let message = format!("{name} cannot receive both uintr and osse-uintr doorbells");
                return Err(Diagnostic::error(attribute.extent(), message)
                    .related(first.clone(), "the other kind"));
            }
        }
        Ok(kind)
    }
}

fn doorbell(element: Element<'_>, key: &str) -> Checked<Doorbell> {
    element.choice(key, &DOORBELLS, Doorbell::Auto)
}

/// The word for `doorbell` in a system file.
pub(crate) fn doorbell_name(doorbell: Doorbell) -> &'static str {
    let named = DOORBELLS.iter().find(|(_, kind)| *kind == doorbell);
    named.expect("every doorbell has a name").0
}

fn geometry(element: Element<'_>) -> Checked<Geometry> {
    let max_message = element.optional("max_message", |a| a.within(1..=Geometry::MAX_MESSAGE))?;
    let max_message = max_message.unwrap_or(Geometry::DEFAULT.max_message());
    match element.get("depth") {
        Some(depth) => Geometry::try_new(max_message, depth.within(1..=Geometry::MAX_DEPTH)?)
            .map_err(|error| depth.error(error.to_string())),
        None => {
            Geometry::for_message(max_message).map_err(|error| element.error(error.to_string()))
        }
    }
}

/// The bytes that the two ends of one connection share.
pub(crate) fn shared_size(service: &Service) -> u64 {
    Geometry::new(service.max_message as usize, service.depth as usize).shared_size() as u64
}

fn budget(client: Element<'_>) -> Checked<Option<Budget>> {
    if client.get("budget").or(client.get("period")).is_none() {
        return Ok(None);
    }
    let (budget, period) = (client.require("budget")?, client.require("period")?);
    match (Attribute::time(budget)?, Attribute::time(period)?) {
        (time, _) if time.is_zero() => Err(budget.error("budget cannot be 0")),
        (time, every) if time > every => Err(period.error(format!(
            "period {every:?} is shorter than the budget, {time:?}"
        ))),
        (time, period) => Ok(Some(Budget { time, period })),
    }
}
