"""Bindings for csrc/svm."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int32_t, int64_t

from fastspeech._native.target cimport kernels

import numpy as np

from fastspeech._native.threads import map_chunks


cdef extern from "fastspeech.h" nogil:
    ctypedef struct fs_svm_rows:
        const void *data
        int count, is_double

    ctypedef struct fs_svm_kernel:
        int dimensions, linear, spread_out
        double gamma
        const double *centre

    ctypedef struct fs_svm_host:
        int (*poll)(fs_svm_host *) noexcept nogil
        int (*spread)(fs_svm_host *, void (*)(void *, int) noexcept nogil, void *, int) noexcept nogil
        int threads

    ctypedef struct fs_svm_side:
        int start, stop
        double *coefficients

    ctypedef struct fs_svm_problem:
        fs_svm_kernel kernel
        fs_svm_rows rows
        const int32_t *order
        const double *costs
        fs_svm_side positive, negative
        double tolerance
        int64_t max_iterations
        int shrinking
        size_t cache_bytes

    ctypedef struct fs_svm_solution:
        double intercept
        int64_t iterations
        int converged

    ctypedef struct fs_svm_model:
        fs_svm_kernel kernel
        fs_svm_rows vectors
        int classes, machines, pairwise, precise
        const int32_t *class_starts
        const double *coefficients
        const double *intercepts

    ctypedef struct fs_svm_outputs:
        int break_ties
        int32_t *winners
        double *decisions
        double *votes
        float *log_probabilities
        const double *slopes
        int slope_count

    ctypedef struct fs_svm_plan

    ctypedef struct fs_svm_kernels:
        size_t (*train_bytes)(int, int, size_t) nogil
        int (*train)(const fs_svm_problem *, fs_svm_host *, void *, fs_svm_solution *) nogil
        size_t (*plan_bytes)(const fs_svm_model *) nogil
        const fs_svm_plan *(*plan)(const fs_svm_model *, void *) nogil
        size_t (*predict_bytes)(const fs_svm_plan *) nogil
        int (*predict)(const fs_svm_plan *, fs_svm_rows, int, int, const fs_svm_outputs *, void *) nogil


cdef fs_svm_rows describe_rows(rows, Py_ssize_t dimensions) except *:
    cdef const float[:, ::1] singles
    cdef const double[:, ::1] doubles
    cdef fs_svm_rows described
    described.count, described.is_double = len(rows), rows.itemsize == 8
    if described.is_double:
        doubles = rows
        described.data = &doubles[0, 0]
    else:
        singles = rows
        described.data = &singles[0, 0]
    if rows.shape[1] != dimensions:
        raise ValueError("The rows do not have the kernel's width.")
    return described


cdef fs_svm_kernel describe_kernel(const double[::1] centre, gamma, bint spread_out) except *:
    """A gamma of None is the linear kernel."""
    cdef fs_svm_kernel kernel
    kernel.dimensions, kernel.centre = centre.shape[0], &centre[0]
    kernel.linear, kernel.gamma, kernel.spread_out = gamma is None, gamma or 0, spread_out
    return kernel


cdef int require_starts(const int32_t[::1] starts, Py_ssize_t total) except -1:
    cdef Py_ssize_t at, last = starts.shape[0] - 1
    cdef bint valid = last >= 2 and starts[0] == 0 and starts[last] == total
    for at in range(last):
        valid = valid and starts[at] <= starts[at + 1]
    if not valid:
        raise ValueError("The classes do not add up to the rows.")
    return 0


ctypedef struct python_host:
    fs_svm_host host
    void *trainer


cdef int poll(fs_svm_host *host) noexcept with gil:
    cdef Trainer trainer = <Trainer>(<python_host *>host).trainer
    try:
        PyErr_CheckSignals()
        trainer.on_poll()
    except BaseException as error:
        trainer.error, trainer.abandoned = error, True
    return trainer.abandoned


cdef class Task:
    cdef void (*function)(void *, int) noexcept nogil
    cdef void *data

    def __call__(self, int part):
        with nogil:
            self.function(self.data, part)


cdef int spread(fs_svm_host *host, void (*function)(void *, int) noexcept nogil, void *data,
                int parts) noexcept with gil:
    cdef Trainer trainer = <Trainer>(<python_host *>host).trainer
    cdef Task task
    try:
        task = Task()
        task.function, task.data = function, data
        map_chunks(task, range(parts), host.threads)
    except BaseException as error:
        trainer.error, trainer.abandoned = error, True
    return trainer.abandoned


cdef class Trainer:
    """The two-class problems of one data set. `order` lists the rows by class, and `costs` follows it.

    A machine is a pair of classes, the positive one first; -1 as the second stands for all the others.
    """

    cdef const fs_svm_kernels *table
    cdef fs_svm_problem problem
    cdef const int32_t[::1] starts
    cdef const int32_t[:, ::1] machines
    cdef object inputs, on_poll, error
    cdef bint abandoned
    cdef readonly object coefficients, intercepts, iterations, converged

    def __init__(self, rows, const double[::1] centre, gamma, bint spread_out, const int32_t[::1] order,
                 const double[::1] costs, const int32_t[::1] starts, const int32_t[:, ::1] machines, *,
                 double tolerance, int64_t max_iterations, bint shrinking, size_t cache_bytes, on_poll):
        cdef Py_ssize_t at, classes = starts.shape[0] - 1, count = machines.shape[0]
        self.problem.kernel = describe_kernel(centre, gamma, spread_out)
        self.problem.rows = describe_rows(rows, centre.shape[0])
        require_starts(starts, order.shape[0])
        cdef bint valid = costs.shape[0] == order.shape[0] and count and machines.shape[1] == 2
        for at in range(order.shape[0]):
            valid = valid and 0 <= order[at] < self.problem.rows.count and costs[at] > 0
        for at in range(classes):
            valid = valid and starts[at] < starts[at + 1]
        cdef bint pairwise = valid and machines[0, 1] >= 0
        for at in range(count):
            valid = valid and machines[at, 0] >= 0 and (
                machines[at, 0] < machines[at, 1] < classes if pairwise
                else machines[at, 0] < classes and machines[at, 1] == -1
            )
        if not valid:
            raise ValueError("The order, costs or machines do not fit the rows.")
        self.table = <const fs_svm_kernels *>kernels().svm
        self.inputs, self.starts, self.machines, self.on_poll = (rows, centre, order, costs), starts, machines, on_poll
        self.problem.order, self.problem.costs = &order[0], &costs[0]
        self.problem.tolerance, self.problem.max_iterations = tolerance, max_iterations
        self.problem.shrinking, self.problem.cache_bytes = shrinking, cache_bytes
        self.coefficients = np.zeros((classes - 1 if pairwise else count, order.shape[0]))
        self.intercepts, self.iterations = np.zeros(count), np.zeros(count, np.int64)
        self.converged = np.zeros(count, np.uint8)

    def workspace_bytes(self, int points):
        return self.table.train_bytes(points, self.problem.kernel.dimensions, self.problem.cache_bytes)

    cdef fs_svm_side side(self, int label, double *coefficients) noexcept nogil:
        if label < 0:
            return fs_svm_side(0, self.starts[self.starts.shape[0] - 1], coefficients)
        return fs_svm_side(self.starts[label], self.starts[label + 1], coefficients)

    def solve(self, const Py_ssize_t[::1] chosen, unsigned char[::1] workspace, int threads):
        """Train the chosen machines in turn. Other threads may train others, each with its own workspace."""
        cdef double[:, ::1] coefficients = self.coefficients
        cdef double[::1] intercepts = self.intercepts
        cdef int64_t[::1] iterations = self.iterations
        cdef unsigned char[::1] converged = self.converged
        cdef fs_svm_problem problem = self.problem
        cdef fs_svm_solution solution
        cdef python_host caller
        caller.host.poll, caller.host.spread, caller.host.threads, caller.trainer = poll, spread, threads, <void *>self
        cdef Py_ssize_t at, machine
        cdef int first, second, points
        cdef size_t available = workspace.shape[0]
        with nogil:
            for at in range(chosen.shape[0]):
                machine = chosen[at]
                if not 0 <= machine < self.machines.shape[0]:
                    raise ValueError("There is no such machine.")
                first, second = self.machines[machine, 0], self.machines[machine, 1]
                problem.positive = self.side(first, &coefficients[machine if second < 0 else second - 1, 0])
                problem.negative = self.side(second, &coefficients[machine if second < 0 else first, 0])
                points = problem.negative.stop - problem.negative.start
                points += 0 if second < 0 else problem.positive.stop - problem.positive.start
                if self.table.train_bytes(points, problem.kernel.dimensions, problem.cache_bytes) > available:
                    raise ValueError("The workspace is too small.")
                if self.abandoned or self.table.train(&problem, &caller.host, &workspace[0], &solution):
                    break
                intercepts[machine], iterations[machine] = solution.intercept, solution.iterations
                converged[machine] = solution.converged
        if self.error is not None:
            raise self.error


cdef class Predictor:
    """A model packed for prediction. With the linear kernel, `vectors` are the weights and `coefficients` is None."""

    cdef const fs_svm_kernels *table
    cdef const fs_svm_plan *plan
    cdef fs_svm_model model
    cdef object kept
    cdef Py_ssize_t chunk_rows

    def __init__(self, vectors, const double[::1] centre, gamma, bint spread_out, const int32_t[::1] starts,
                 const double[:, ::1] coefficients, const double[::1] intercepts, *, bint pairwise, bint precise):
        cdef fs_svm_model *model = &self.model
        model.kernel = describe_kernel(centre, gamma, spread_out)
        model.vectors = describe_rows(vectors, centre.shape[0])
        cdef Py_ssize_t classes = starts.shape[0] - 1, machines = intercepts.shape[0], count = model.vectors.count
        cdef bint valid = classes >= 2 and machines == (
            classes * (classes - 1) // 2 if pairwise or classes == 2 else classes
        )
        if gamma is None:
            valid = valid and count == machines and not precise
        else:
            require_starts(starts, count)
            valid = valid and coefficients is not None and coefficients.shape[1] == count
            valid = valid and coefficients.shape[0] == (classes - 1 if pairwise else machines)
        if not valid:
            raise ValueError("The model's arrays do not agree.")
        model.classes, model.machines, model.pairwise, model.precise = classes, machines, pairwise, precise
        model.class_starts, model.intercepts = &starts[0], &intercepts[0]
        if gamma is not None:
            model.coefficients = &coefficients[0, 0]
        self.table = <const fs_svm_kernels *>kernels().svm
        cdef unsigned char[::1] memory = np.empty(self.table.plan_bytes(model), np.uint8)
        self.kept = (memory, vectors, centre, starts, coefficients, intercepts)
        with nogil:
            self.plan = self.table.plan(model, &memory[0])
        # About half a millisecond of work, in whole tiles of any width.
        self.chunk_rows = 48 * (1 + 200_000 // ((count + 16) * (centre.shape[0] + 16) + 8 * machines))

    def predict(self, rows, n_jobs, *, bint break_ties=False, bint decisions=False, bint votes=False,
                const double[::1] slopes=None):
        """Each row's winning class and the scores asked for, or None if a row is not finite.

        Decisions are (rows, machines), votes (rows, classes), and log probabilities (rows, slopes, classes).
        """
        cdef Prediction job = Prediction()
        job.predictor, job.rows = self, describe_rows(rows, self.model.kernel.dimensions)
        cdef int count = job.rows.count
        winners, scores = np.empty(count, np.int32), None
        cdef int32_t[::1] winner_view = winners
        cdef double[:, ::1] score_view
        cdef float[:, :, ::1] probability_view
        job.outputs.winners, job.outputs.break_ties = &winner_view[0], break_ties
        if decisions:
            score_view = scores = np.empty((count, self.model.machines))
            job.outputs.decisions = &score_view[0, 0]
        elif votes and self.model.pairwise:
            score_view = scores = np.empty((count, self.model.classes))
            job.outputs.votes = &score_view[0, 0]
        elif slopes is not None:
            probability_view = scores = np.empty((count, slopes.shape[0], self.model.classes), np.float32)
            job.outputs.log_probabilities = &probability_view[0, 0, 0]
            job.outputs.slopes, job.outputs.slope_count = &slopes[0], slopes.shape[0]
        # The job keeps the arrays alive, in case Ctrl-C leaves another thread at work.
        job.kept = (rows, slopes, winners, scores)
        if count <= self.chunk_rows:
            not_finite = job(0)
        else:
            not_finite = any(map_chunks(job, range(0, count, self.chunk_rows), n_jobs))
        return None if not_finite else (winners, scores)


cdef class Prediction:
    cdef Predictor predictor
    cdef fs_svm_rows rows
    cdef fs_svm_outputs outputs
    cdef object kept

    def __call__(self, int start):
        cdef const fs_svm_kernels *table = self.predictor.table
        cdef const fs_svm_plan *plan = self.predictor.plan
        cdef int not_finite, stop = min(self.rows.count, start + self.predictor.chunk_rows)
        cdef unsigned char[::1] workspace = np.empty(table.predict_bytes(plan), np.uint8)
        with nogil:
            not_finite = table.predict(plan, self.rows, start, stop, &self.outputs, &workspace[0])
        return not_finite
