//! Waiting for any of several things.

use uicom::{Error, Select};

use crate::stage::{DEPTH, Numbers, RINGFUL, SLOTFUL, Stage};

cases! {
    Everywhere: select_wakes_for_whichever_is_ready;
    EachDoorbell: select_takes_busy_sources_in_turn, select_wakes_for_room;
}

fn select_wakes_for_whichever_is_ready(stage: &Stage) {
    let [mut first, mut second]: [Numbers; 2] = [stage.channel(), stage.channel()];
    if stage.is_client() {
        stage.meet();
        stage.nap();
        second.post(2).unwrap();
        stage.meet();
        first.signal().unwrap();
        stage.meet();
        stage.nap();
        let _third = stage.connect().unwrap();
        stage.meet();
        stage.nap();
        drop(second);
        stage.meet();
    } else {
        let mut listener = stage.listen();
        let mut select = Select::with_wait(stage.setting.wait);
        stage.assert_times_out(|after| select.ready_until(&mut [&mut first, &mut second], after));
        for expected in [1, 0, 2, 1] {
            stage.meet();
            let ready = select.ready(&mut [&mut first, &mut second, &mut listener]);
            assert_eq!(ready, Ok(expected));
            match expected {
                0 => assert_eq!(first.poll(), Ok(true)),
                1 => assert!(matches!(second.try_recv(), Ok(2) | Err(Error::Closed))),
                _ => drop(listener.try_accept().unwrap()),
            }
        }
        assert_eq!(second.try_recv(), Err(Error::Closed));
        stage.meet();
    }
}

fn select_takes_busy_sources_in_turn(stage: &Stage) {
    let mut channels: [Numbers; 3] = core::array::from_fn(|_| stage.channel());
    for channel in &mut channels {
        if stage.is_client() {
            channel.post_batch(0..DEPTH).unwrap();
            channel.signal().unwrap();
        } else {
            channel.wait().unwrap();
        }
    }
    if !stage.is_client() {
        let mut select = Select::new();
        let [a, b, c] = &mut channels;
        // The deadline wins over sources that are always ready.
        stage.assert_times_out(|after| -> Result<(), Error> {
            let end = stage.now() + after;
            loop {
                Select::new().ready_until(&mut [a, b, c], end)?;
            }
        });
        for turn in 0..3 * DEPTH {
            let [a, b, c] = &mut channels;
            let index = select.ready(&mut [a, b, c]).unwrap();
            assert_eq!(index as u64, turn % 3);
            assert_eq!(channels[index].try_recv(), Ok(turn / 3));
        }
    }
    stage.meet();
}

fn select_wakes_for_room(stage: &Stage) {
    stage.play(
        |client| {
            client.post_batch(0..RINGFUL).unwrap();
            assert_eq!(Select::new().try_ready(&mut [&mut client.room()]), None);
            stage.meet();
            assert_eq!(Select::new().ready(&mut [&mut client.room()]), Ok(0));
            client.try_send(RINGFUL).unwrap();
        },
        |server| {
            stage.meet();
            stage.nap();
            (0..SLOTFUL).for_each(|number| assert_eq!(server.recv(), Ok(number)));
        },
    );
}
