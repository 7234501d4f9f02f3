"""The only user of the engine. It turns transactions into the frames and arrays that the model reads."""
