"""A model's way to a Ray worker."""

from accel_pipelines.jobs.workers.shipping import Receiver, Shipper


def sent(model):
    """Gives a function that takes it in."""
    shipper, receiver = Shipper(), Receiver()
    pieces, own = shipper.pieces(model.heavy_parts()), shipper.pickled(model)

    def arrived():
        receiver.add(pieces)
        return receiver.unpickled(own)

    return arrived
