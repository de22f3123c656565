//! `<pool>`, from reading it to drawing it.

use uicom_plan::system::{PdId, Pool, PoolMember};

use super::super::graph;
use super::*;

#[test]
fn every_setting_reaches_the_pool() {
    let member = |pd, credits, max_borrowed| PoolMember {
        pd: PdId(pd),
        credits,
        max_borrowed,
    };
    let rx = Pool {
        name: "rx".into(),
        buffer_size: 2048,
        contiguous: true,
        members: vec![member(0, 8, None), member(1, 0, Some(2))],
    };
    let tx = Pool {
        name: "tx".into(),
        buffer_size: 100,
        contiguous: false,
        members: vec![member(1, 3, None), member(0, 0, None)],
    };
    assert_eq!(valid("pool").system().pools, [rx, tx]);
}

#[test]
fn pools_and_members_are_limited() {
    let file = |pools: usize, members: usize| {
        let pds = (0..members).map(|n| pd(&format!("p{n}"), ""));
        let listed = (0..members).map(|n| format!(r#"<member pd="p{n}" credits="1" />"#));
        let listed = String::from_iter(listed);
        let pool = |n| format!(r#"<pool name="{n}" buffer_size="1">{listed}</pool>"#);
        system(pds.chain((0..pools).map(pool)))
    };
    assert!(parse(file(64, 32)).is_ok());
    assert_says(&error_of(file(65, 1)), "at most 64 pools");
    assert_says(&error_of(file(1, 33)), "at most 32 members");
}

#[test]
fn a_graph_shows_each_pool_and_its_credits() {
    let svg = graph::svg(valid("pool").system());
    for text in ["rx", "pool, 8 × 2 KiB", "credits 8", "credits 3", "member"] {
        assert_says(&svg, &format!(">{text}</text>"));
    }
}

#[test]
fn export_lets_each_member_write_only_the_buffers_and_its_own_ledger() {
    let before = valid("pool");
    let (text, warnings) = to_microkit(&before).unwrap();
    assert_says(&warnings.to_string(), "nothing frees the buffers");
    let (pool, after) = (&before.system.pools[0], parse(text).unwrap().system);
    for member in &pool.members {
        let pd = &after[member.pd];
        let of_pool = pd
            .maps
            .iter()
            .filter(|map| after[map.region].name.starts_with("rx"));
        assert_eq!(of_pool.clone().count(), 1 + pool.members.len());
        let writable = of_pool
            .filter(|map| map.write)
            .map(|map| &after[map.region].name);
        assert_eq!(
            Vec::from_iter(writable),
            ["rx", &format!("rx_{}_ledger", pd.name)]
        );
    }
}
