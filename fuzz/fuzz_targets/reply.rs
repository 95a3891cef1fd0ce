//! The reply reader never panics, and where a reply ends does not depend on how its bytes arrive.

#![no_main]

#[path = "../../proxy-agent/src/proxy/reply.rs"]
mod reply;

use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &[u8]| {
    let [flags, cut, bytes @ ..] = input else { return };
    let (is_head, has_ended) = (flags & 1 != 0, flags & 2 != 0);
    let whole = reply::parse(bytes, is_head, has_ended);
    assert!(!(has_ended && matches!(whole, Ok(None))), "it would wait for ever");

    let start = &bytes[..bytes.len().saturating_sub(usize::from(*cut) + 1)];
    if let Ok(Some(early)) = reply::parse(start, is_head, false) {
        let whole = whole.unwrap().unwrap();
        assert_eq!(format!("{:?}", whole.response), format!("{:?}", early.response));
        assert!(whole.is_last, "bytes are left over for the next reply");
    }
});
