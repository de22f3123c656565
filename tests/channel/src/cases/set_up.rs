//! Making connections.

use uicom::Error;

use crate::stage::{GEOMETRY, Numbers, Stage};

cases! {
    EachDoorbell: a_client_may_come_before_or_after_its_server, connections_are_held_to_their_quota;
}

/// What the system files allow each client.
const QUOTA: usize = 4;

fn a_client_may_come_before_or_after_its_server(stage: &Stage) {
    if stage.is_client() {
        let mut early = Numbers::new(stage.connect().unwrap());
        early.post(1).unwrap();
        early.signal().unwrap();
        stage.meet();
        stage.meet();
        stage.nap();
        let mut late = Numbers::new(stage.connect().unwrap());
        assert_ne!(early.peer().connection(), late.peer().connection());
        assert_eq!(late.call(2), Ok(20));
    } else {
        stage.meet();
        let mut listener = stage.listen();
        let mut early = Numbers::new(listener.accept().unwrap());
        assert_eq!(early.peer().name(), stage.other_name);
        assert_eq!(
            (early.geometry(), listener.geometry()),
            (GEOMETRY, GEOMETRY)
        );
        assert_eq!((early.wait(), early.recv()), (Ok(()), Ok(1)));
        assert_eq!(listener.try_accept().unwrap_err(), Error::Empty);
        stage.assert_times_out(|after| listener.accept_until(after));
        stage.meet();
        let mut late = Numbers::new(listener.accept().unwrap());
        assert_eq!(late.recv_send(20), Ok(2));
    }
    stage.meet();
}

fn connections_are_held_to_their_quota(stage: &Stage) {
    let held: [_; QUOTA] = core::array::from_fn(|_| stage.connection());
    if stage.is_client() {
        assert_eq!(stage.connect().unwrap_err(), Error::OutOfResources);
    }
    // One that the server had dropped would not count.
    stage.meet();
    drop(held);
    stage.play(
        |client| assert_eq!(client.call(1), Ok(10)),
        |server| assert_eq!(server.recv_send(10), Ok(1)),
    );
}
