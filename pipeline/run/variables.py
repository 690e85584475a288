"""The environment variables that every command and worker has, unless the user has set them."""

WORKER_ENVIRONMENT = {
    # transformers reports every new task head as if it were a fault.
    "TRANSFORMERS_VERBOSITY": "error",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TORCH_CPP_LOG_LEVEL": "ERROR",
    # After a stop signal it would warn of the semaphores that it is there to remove.
    "PYTHONWARNINGS": "ignore::UserWarning:multiprocessing.resource_tracker",
    # glibc otherwise hands large tensors back to the kernel at every step, and faults their pages in again.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 32),
}
