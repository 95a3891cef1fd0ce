//! A kernel before 6.6.

use anyhow::Result;
use proxy_lab::Site;

#[test]
#[ignore = "needs a kernel without tcx: cargo xtask test --kernel 6.1"]
fn sk_lookup_serves_alone_and_the_status_asks_for_xdp() -> Result<()> {
    let (site, agent, _solver) = Site::serving("")?;
    site.validate()?;
    assert_eq!(agent.status("/hooks/tc")?.to_string(), "[]");
    let gap = agent.status("/unguarded/0")?.to_string();
    assert!(gap.contains("no tcx") && gap.contains("--xdp-interface"), "{gap}");
    Ok(())
}
