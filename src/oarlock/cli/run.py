"""`oarlock run`."""

from oarlock.cli._batch import run_batch
from oarlock.cli._destination import Destination
from oarlock.cli._jobs import JobArguments, ModelArguments, with_job_arguments
from oarlock.cli._options import Inputs, ModelPath


@with_job_arguments(Destination, ModelArguments)
def command(model: ModelPath, inputs: Inputs, arguments: JobArguments) -> None:
    """Run a model on images, documents or arrays."""
    destination = arguments.group(Destination)
    run_batch(lambda: arguments.for_model(model), inputs, destination, arguments.labels_file)
