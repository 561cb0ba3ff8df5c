import time

import pytest

import workstead
from workstead.backends import Container, Kernel


def test_a_file_left_open_is_flushed(ws, cell):
    cell("text = open('a.txt', 'w'); text.write('é')\nraw = open('b.bin', 'w+b'); raw.write(b'1')\n1 / 0")
    assert (ws.fs.read_text("a.txt"), ws.fs.read_bytes("b.bin")) == ("é", b"1")
    assert [change.path for change in cell("text.write('2')").changes] == ["/workspace/a.txt"]
    cell("text.close(); text = open('a.txt', 'a'); text.write('3')")  # the same descriptor and inode
    cell("%reset")
    assert ws.fs.read_text("a.txt") == "é23"


def test_a_buffer_that_cannot_be_written_is_named(ws, cell):
    ws.policy.set(max_file_bytes=10)
    result = cell("f = open('a.txt', 'w'); f.write('x' * 100)")
    assert any("'a.txt' was not written: File too large" in notice for notice in result.notices)


def test_what_a_thread_says_as_the_kernel_wakes_is_kept(cell):
    cell("import threading, time\ndef work(): time.sleep(0.3); print('done'); 1 / 0")
    first = cell("thread = threading.Thread(target=work); thread.start()")
    time.sleep(0.4)
    second = cell("thread.join()")
    assert first.stdout + second.stdout == "done\n" and "ZeroDivisionError" in first.stderr + second.stderr


def test_a_killed_cells_flood_stays_out_of_the_next(cell, start):
    run = start("import subprocess\nsubprocess.Popen('trap \"\" INT; yes', shell=True)\nwhile True: pass")
    run.kill()
    assert run.result(30).status == "cancelled"
    assert cell("print('mine')").stdout == "mine\n"


def test_what_is_left_running_is_told_once(cell):
    assert cell("import subprocess, threading\nsubprocess.run('true')").notices == []
    for source in ("threading.Thread(target=threading.Event().wait).start()", "p = subprocess.Popen(['sleep', '60'])"):
        assert "frozen between cells" in cell(source).notices[0]
        assert cell("1").notices == []


def test_a_module_changed_by_the_cell_itself_is_noticed(ws, cell):
    ws.fs.write_text("mine.py", "X = 1")
    assert "mine" in cell("import importlib, mine\nopen('mine.py', 'w').write('X = 22')").notices[0]
    assert "mine" in cell("open('mine.py', 'w').write('X = 333')\nimport mine\nmine.X").notices[0]
    ws.fs.write_text("mine.py", "X = 4")
    reloaded = cell("importlib.reload(mine).X")
    assert (reloaded.value, reloaded.notices) == (4, [])


def test_a_future_import_lasts(cell):
    cell("from __future__ import annotations")
    assert cell("def f(x: Later): pass\nf.__annotations__").value == {"x": "Later"}


@pytest.mark.parametrize("channel", ["directory", "fuse"])
def test_an_open_file_that_was_replaced_is_named_once(channel):
    with workstead.open("k", backends=[Container(channel=channel), Kernel(channel=channel)]) as ws:
        ws.run("log = open('log', 'a'); log.write('1')\nmoved = open('a', 'w')", backend="kernel")
        ws.run("sed -i s/1/2/ log", backend="container")
        (notice,) = ws.run("log.write('3'); import os; os.rename('a', 'b')", backend="kernel").notices
        assert notice.startswith("/workspace/log was removed or replaced")
        assert ws.run("1", backend="kernel").notices == []


def test_the_heap_is_not_searched_again_for_the_same_files(cell):
    cell("import gc\nsearches, search = [], gc.get_objects\ngc.get_objects = lambda: searches.append(1) or search()")
    for source in ("f = open('a', 'w')", "f.write('1')", "f.write('2')"):
        cell(source)
    assert cell("searches").value == [1]


def test_a_reset_starts_without_the_old_output(cell):
    cell("import os, threading\nthreading.Thread(target=lambda: [os.write(1, b'old') for _ in iter(int, 1)]).start()")
    assert cell("%reset\nprint('new')").stdout == "new\n"
