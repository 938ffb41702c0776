from .run import teach as teach
