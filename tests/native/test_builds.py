"""Instruction sets, threads, processes and signals."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import varilens as vl
from tests.support import clusters, python, scrambled
from varilens import native
from varilens.native.structures import GeominOffset, Plan, Rules


@pytest.mark.parametrize("name", [n for n in native.AVAILABLE if n != native.INSTRUCTION_SET])
def test_the_kernels_of_each_other_instruction_set(name):
    code = f"""
        import pytest, sys, varilens.native
        assert varilens.native.kernels.__name__.endswith("{name}")
        sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", "tests/native",
            "--ignore", "tests/native/test_builds.py"]))
    """
    assert " passed" in python(code, VARILENS_KERNELS=name)


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(AssertionError, match="this CPU runs"):
        python("import varilens.native", VARILENS_KERNELS="neon9")


def test_final_criteria_agree_across_instruction_sets_and_threads():
    code = """
        import varilens as vl
        from tests.support import clusters, scrambled
        small, large = (scrambled(clusters(*shape, 0.01)) for shape in ((60, 5), (1400, 131)))
        print([[vl.rotate(x, threads=n).criterion for x in (small, large)] for n in (1, 2, 3)])
    """
    values = np.vstack([json.loads(python(code, VARILENS_KERNELS=n)) for n in native.AVAILABLE])
    assert (np.ptp(values, axis=0) / np.abs(values[0]) < [1e-12, 1e-5]).all()


def test_the_same_seed_and_threads_give_the_same_bits_from_any_python_thread(gpt2):
    table = scrambled(clusters(3000, 90, 0.1))

    def work(_):
        return (
            vl.rotate(table, starts=2, threads=2).transform.tobytes()
            + gpt2.logits(range(1, 60)).tobytes()
        )

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(4))) == {work(None)}


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_worker_processes_after_threads_have_run(method, gpt2_folder):
    code = f"""
        import multiprocessing, torch, varilens as vl
        from tests.support import clusters
        torch.ones(400, 400) @ torch.ones(400, 400)
        table, model = clusters(3000, 40, 0.1), vl.load_model({str(gpt2_folder)!r})
        ours = vl.rotate(table).criterion
        with multiprocessing.get_context("{method}").Pool(2) as pool:
            print([fit.criterion == ours for fit in pool.map(vl.rotate, [table] * 2)])
            print(pool.map(model.generate, ["The"]) == [model.generate("The")])
    """
    assert python(code).split("\n")[:2] == ["[True, True]", "True"]


# A wide oblimin makes two native searches: a warm-up by varimax, and then its own.
@pytest.mark.parametrize(("method", "search"), [("varimax", 1), ("oblimin", 1), ("oblimin", 2)])
def test_ctrl_c_leaves_a_result_to_go_on_from(method, search):
    code = f"""
        import ctypes, functools, signal, warnings, numpy as np, varilens as vl
        from varilens.native import kernels
        signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it

        # The progress callback is C's raise(SIGINT), which ignores the other arguments. It runs no
        # Python code, so only the native search's own check can notice the signal.
        send = ctypes.CDLL(None)["raise"]
        send.argtypes = [ctypes.c_int] * 3 + [ctypes.c_double] * 2
        native_rotate, errors = kernels.rotate, []

        def rotate(values, scale, criterion, plan, progress, threads):
            if len(errors) + 1 == {search}:  # with more starts than it can finish
                plan = plan._replace(starts=100_000)
                progress = functools.partial(send, int(signal.SIGINT))
            solutions, error = native_rotate(values, scale, criterion, plan, progress, threads)
            errors.append(error)
            return solutions, error

        kernels.rotate = rotate
        table = np.random.default_rng(0).normal(size=(1500, 130)) ** 3
        try:
            vl.rotate(table, "{method}", threads=1)
        except KeyboardInterrupt as interrupt:
            fit = interrupt.rotation
        assert isinstance(errors[{search} - 1], KeyboardInterrupt)
        warnings.simplefilter("ignore")
        later = vl.rotate(table, "{method}", start=fit, max_iter=3)
        assert np.allclose(np.diag(np.linalg.inv(fit.transform.T @ fit.transform)), 1)
        print(fit.stop, fit.converged, later.criterion < fit.history[0])
    """
    assert python(code).split() == ["interrupted", "False", "True"]


def test_an_exception_inside_a_parallel_region_reaches_python():
    def fail(*_):
        raise ZeroDivisionError

    rules = Rules(gradient=0, plateau=0, window=10, exploring_steps=0, max_steps=99)
    plan = Plan("oblique", large=False, rules=rules, starts=5000)
    _, error = native.kernels.rotate(
        clusters(40, 4, 0.2), np.ones(40), GeominOffset(0.01), plan, fail, 2
    )
    assert isinstance(error, ZeroDivisionError)
