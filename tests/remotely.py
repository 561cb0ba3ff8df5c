"""Which tests of the public interface run a second time, on a workspace that a real server holds.

There `ws`, `workstead.open` and `aio.open` go through `workstead.connect`, and `home` is the server's.
"""

import inspect
import shutil
from contextlib import contextmanager

import workstead
from workstead import aio

# Those of their tests that take `ws`.
MODULES = {
    "artifacts": ["folders"],
    "audit": ["records"],
    "egress": ["rules"],
    "fs": ["confinement", "export", "import", "names", "search", "streams"],
    "git": ["local"],
    "history": ["diff", "steps", "templates"],
    "policy": ["paths", "secret_files"],
    "runtime": ["live_runs", "runtime", "survivors", "terminals"],
    "tools": ["calls", "edit", "exec", "listings", "paths", "read", "write_and_delete"],
}
WITHOUT_WS = {
    "test_the_main_job",
    "test_many_runs_wait_at_once_without_blocking_the_loop",
    "test_on_output_may_be_a_coroutine",
    "test_a_terminal_with_asyncio",
}

# A test that takes one of these reaches into the process that holds the workspace.
LOCAL_FIXTURES = {"monkeypatch", "caplog", "recorder"}
LOCAL_BY_NATURE = {
    "test_skipped_directories_are_searched_only_when_named": "it uses the ledger",
    "test_steps_come_in_pages": "it uses the ledger",
    "test_undo_and_snapshot_do_no_more_work_among_many_files_and_steps": "it uses the ledger",
    "test_undoing_again_and_again_does_no_more_work_each_time": "it uses the ledger",
    "test_content_is_written_once_however_long_the_chain": "it uses the ledger",
    "test_an_export_cannot_overwrite_the_home": "the home is in tmp_path",
    "test_the_home_is_left_out": "the home is in tmp_path",
    "test_hidden_paths_inside_a_mount": "it mounts",
    "test_another_project_sees_nothing": "it mounts",
    "test_a_lost_layer_is_refused_by_name": "close() must let go",
    "test_a_finished_run_is_found_after_reopening": "close() must let go",
    "test_a_callback_that_raises_stops_the_run_and_keeps_its_writes": "close() must refuse",
    "test_schemas_are_plain_closed_and_the_callers_own": "a server offers `publish` too",
    "test_exec_describes_the_backends_there_are": "a server offers `publish` too",
}

# They would be slow a second time, for what is the same code on the server. `run` tries a policy on each backend.
SLOW_FIXTURES = {"run", "tmux"}
SLOW = {
    "test_edits_equal_replace_and_the_diff_applies",
    "test_a_match_as_a_model_types_it_changes_no_byte_outside",
    "test_from_the_command_line",
    "test_many_pushes_leave_few_packs",
}


def is_chosen(module, function, fixtures):
    folder, _, name = module.__name__.partition(".test_")
    is_listed = (name in MODULES.get(folder, ()) and "ws" in fixtures) or function.__name__ in WITHOUT_WS
    is_left_out = function.__name__ in {*LOCAL_BY_NATURE, *SLOW}
    return is_listed and not is_left_out and (LOCAL_FIXTURES | SLOW_FIXTURES).isdisjoint(_parameters(function))


def _parameters(function):
    return inspect.signature(function).parameters


@contextmanager
def in_place_of_local(server, monkeypatch):
    with workstead.connect(server.url, server.token) as client:
        monkeypatch.setattr(workstead, "open", client.open)
        monkeypatch.setattr(aio, "open", aio.Client(client).open)
        try:
            yield
        finally:  # so that the next test finds the home empty
            for name in client.list():
                client.delete(name, force=True)
            for name in client.templates():
                client.delete_template(name)
            for folder in ("artifacts", "audit"):
                shutil.rmtree(server.home / folder, ignore_errors=True)
