//! Two ends that encode a value differently get an error, never another value.

use service_tests::promises::cause;
use uicom::heapless::{String, Vec};
use uicom::{Error, Geometry, Message, Server};

/// Sends `$value` to a server that expects `$expected`.
macro_rules! send {
    ($sent:ty = $value:expr => $expected:ty) => {{
        #[uicom::service]
        trait Ours {
            fn take(&mut self, value: $sent);
        }
        #[uicom::service]
        trait Theirs {
            fn take(&mut self, _: $expected) {}
        }
        impl Theirs for () {}
        let _: Option<&dyn Ours> = None;
        OursClient::new(uicom_host::serve(TheirsServer::new(()))).take($value)
    }};
}

#[derive(Default, Message)]
struct Size {
    width: u16,
    height: u16,
}

#[derive(Message)]
struct Renamed {
    width: u16,
    height: u16,
}

#[derive(Message)]
struct Swapped {
    height: u16,
    width: u16,
}

#[derive(Message)]
enum Two {
    Off,
    On,
}

#[derive(Message)]
enum Three {
    Off,
    On,
    Unknown,
}

#[test]
#[allow(non_local_definitions, reason = "each case has services of its own")]
fn a_value_that_is_encoded_another_way_is_a_mismatch() {
    let results = [
        send!(u16 = 300 => u8),
        send!(u32 = 1 => i32),
        send!(u32 = 1 => f32),
        send!(u64 = 1 => usize),
        send!(u8 = 1 => bool),
        send!((u8, u8) = (1, 0) => u16),
        send!((u8, u8) = (1, 0) => [u8; 2]),
        send!([[u8; 2]; 3] = [[0; 2]; 3] => [[u8; 3]; 2]),
        send!(Vec<u8, 8> = Vec::new() => Vec<u8, 4>),
        send!(Vec<u8, 8> = Vec::new() => String<8>),
        send!(String<8> = String::new() => &str),
        send!(&str = "a" => &[u8]),
        send!(Option<u8> = None => Result<(), u8>),
        send!(Result<u8, u16> = Ok(1) => Result<u16, u8>),
        send!(Size = Size::default() => Swapped),
        send!(Two = Two::On => Three),
    ];
    for (index, result) in results.into_iter().enumerate() {
        assert_eq!(cause(result), (Error::TypeMismatch, false), "case {index}");
    }
    assert_eq!(send!(Size = Size::default() => Renamed), Ok(()));
    assert_eq!(send!(&Size = &Size::default() => Size), Ok(()));
}

/// Calls a method with the first parameters, on a server that has the second.
macro_rules! call {
    (($($ours:tt)*) = $values:tt => ($($theirs:tt)*)) => {{
        #[uicom::service]
        trait Ours {
            fn take(&mut self, $($ours)*) {}
        }
        #[uicom::service]
        trait Theirs {
            fn take(&mut self, $($theirs)*) {}
        }
        impl Theirs for () {}
        let _: Option<&dyn Ours> = None;
        OursClient::new(uicom_host::serve(TheirsServer::new(()))).take $values
    }};
}

type Account = u32;

#[derive(Message)]
struct Payer(u32);

#[derive(Message)]
struct Payee(u32);

#[test]
#[allow(
    non_local_definitions,
    unused_variables,
    reason = "each case has services of its own"
)]
#[allow(clippy::duplicate_underscore_argument, reason = "that is a case")]
fn arguments_that_have_changed_places_are_a_mismatch() {
    let results = [
        call!((from: u32, to: u32) = (1, 2) => (to: u32, from: u32)),
        call!((from: u32, to: u32) = (1, 2) => (_to: u32, _from: u32)),
        call!((from: u32, to: Account) = (1, 2) => (to: Account, from: u32)),
        call!((from: u32, to: &u32) = (1, &2) => (to: &u32, from: u32)),
        call!((from: Payer, to: Payee) = (Payer(1), Payee(2)) => (to: Payee, from: Payer)),
        call!((from: &str, sum: u8, to: &str) = ("a", 1, "b") => (to: &str, sum: u8, from: &str)),
        call!((one: u8, _one: u8) = (1, 2) => (_one: u8, one: u8)),
        call!(([a]: [u8; 1], [b]: [u8; 1]) = ([1], [2]) => ([b]: [u8; 1], [a]: [u8; 1])),
        call!((from: u32, to: u32) = (1, 2) => (sink: u32, source: u32)),
        call!((from: u32, to: u32) = (1, 2) =>
            (#[uicom(name = "to")] from: u32, #[uicom(name = "from")] to: u32)),
    ];
    for (index, result) in results.into_iter().enumerate() {
        assert_eq!(cause(result), (Error::TypeMismatch, false), "case {index}");
    }
}

#[test]
#[allow(
    non_local_definitions,
    unused_variables,
    reason = "each case has services of its own"
)]
fn arguments_can_be_renamed() {
    let results = [
        call!((key: u32, value: u64) = (1, 2) => (id: u32, amount: u64)),
        call!((from: u32, sum: u8, to: u32) = (1, 2, 3) => (from: u32, amount: u8, to: u32)),
        call!((from: u32, to: u32) = (1, 2) => (_from: u32, r#to: u32)),
        call!((from: u32, to: u32) = (1, 2) => (#[uicom(name = "from")] payer: u32, to: u32)),
    ];
    assert_eq!(results, [Ok(()); 4]);
}

#[test]
fn a_server_whose_method_may_not_fit_does_not_start() {
    #[uicom::service]
    trait Blocks {
        fn read(&mut self) -> [u8; 65] {
            [0; 65]
        }
    }
    impl Blocks for () {}

    let start = |max_message| {
        let (_, connection) = uicom_host::pair_with(Geometry::new(max_message, 1));
        Server::with_connection(connection, BlocksServer::new(())).map(drop)
    };
    assert_eq!((start(64), start(65)), (Err(Error::TooLarge), Ok(())));
}

/// What the macros write must not depend on what the user's names mean.
mod hygiene {
    #![no_implicit_prelude]
    #![allow(dead_code, non_camel_case_types)]

    struct Result;
    struct Ok;
    struct u8;

    #[derive(::uicom::Message)]
    pub(super) enum Odd<'a, T, const N: usize = 2>
    where
        T: ::core::marker::Copy,
    {
        r#Self_ { input: &'a str, output: [T; N] },
        Empty {},
    }

    #[derive(::uicom::Message)]
    enum Never {}

    #[::uicom::service]
    pub(super) trait Awkward {
        fn r#type(&self, request: u32, deadline: u32, output: u32, caller: u32, key: u32) -> u32 {
            request + 2 * deadline + 3 * output + 4 * caller + 5 * key
        }

        fn call(&self, (inner, later): (u32, u32), mut extra: u32) -> u32 {
            extra += inner;
            extra + later
        }

        fn peer<'a>(&self, odd: Odd<'a, u16>) -> Odd<'a, u16> {
            odd
        }

        fn name(&self) -> &'static str {
            "awkward"
        }

        #[cfg(any())]
        fn absent(&self, value: NoSuchType);
    }

    impl Awkward for () {}
}

#[test]
fn awkward_names_and_patterns_work() {
    use hygiene::{AwkwardClient, AwkwardServer, Odd};

    let mut client = AwkwardClient::new(uicom_host::serve(AwkwardServer::new(())));
    assert_eq!(client.r#type(1, 10, 100, 1000, 10000), Ok(54321));
    assert_eq!(client.call((1, 2), 3), Ok(6));
    assert!(matches!(client.peer(Odd::Empty {}), Ok(Odd::Empty {})));
    assert_eq!(client.name(), Ok("awkward"));
}

mod namesakes {
    #[derive(uicom::Message)]
    pub(crate) struct Caller(pub(crate) u8);

    #[derive(uicom::Message)]
    pub(crate) struct Reply<T>(pub(crate) T);

    #[uicom::service]
    pub(crate) trait Phone: Send + Sized + 'static {
        fn dial(&self, who: &uicom::Caller, lent: &self::Caller, given: self::Reply<u8>) -> usize {
            who.name().len() + usize::from(lent.0 + given.0)
        }

        async fn call(&self, job: self::Caller, (result, caller): (u8, u8)) -> u8 {
            job.0 + result + caller
        }

        #[cfg(any())]
        async fn absent(&self, value: NoSuchType);
    }

    impl Phone for () {}
}

#[test]
fn a_users_own_type_can_share_a_name_with_ours() {
    use namesakes::{Caller, PhoneClient, PhoneServer, Reply};

    let mut client = PhoneClient::new(uicom_host::serve(PhoneServer::new(())));
    assert_eq!(client.dial(&Caller(10), Reply(20)), Ok("host".len() + 30));
    assert_eq!(client.call(Caller(1), (2, 3)), Ok(6));
}
