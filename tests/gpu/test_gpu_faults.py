"""A real lack of memory and a real illegal access, each followed by a healthy case."""


def test_the_memory_limit_caps_the_device(ksweep, faults):
    ksweep.run(faults, "--memory-limit", "1GiB", n=f"1024,{2**29}", mode="pass,stdin")
    assert ksweep.column("outcome") == ["ok", "ok", "oom", "oom"]
    assert ksweep.column("peak_bytes")[0] == 2 * 4 * 1024


def test_no_fault_of_the_device_reaches_the_next_case(ksweep, faults):
    ksweep.run(faults, mode="device_oom,pass,illegal_access,stdin", status=1)
    assert ksweep.column("outcome") == ["oom", "ok", "error", "ok"]
    assert "illegal" in ksweep.column("evidence")[2].lower()
