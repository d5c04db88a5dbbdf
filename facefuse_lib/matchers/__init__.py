"""Matchers: algorithms that compute comparison scores between faces."""

from facefuse_lib.matchers.boosted import BoostedMatcher, BoostedModel, WindowVote
from facefuse_lib.matchers.boosted_training import Boosting, draw_pairs, train_boosted
from facefuse_lib.matchers.clipping import Clipped
from facefuse_lib.matchers.cohort import CohortNormalised
from facefuse_lib.matchers.depth import DepthLDA, DepthPCA
from facefuse_lib.matchers.dlib_network import DlibNetwork
from facefuse_lib.matchers.embeddings import Embeddings
from facefuse_lib.matchers.image_baselines import BlockLBP, ImagePCA
from facefuse_lib.matchers.matcher import Matcher
from facefuse_lib.matchers.model_file import load_model, save_model
from facefuse_lib.matchers.network import Network
from facefuse_lib.matchers.point_cloud import PointCloud
from facefuse_lib.matchers.profile import Profile, profile_curves
from facefuse_lib.matchers.shape_index import ShapeIndex, face_shape_index
from facefuse_lib.matchers.surface_fit import SurfaceFit
from facefuse_lib.matchers.texture import Texture

__all__ = [
    "BlockLBP",
    "BoostedMatcher",
    "BoostedModel",
    "Boosting",
    "Clipped",
    "CohortNormalised",
    "DepthLDA",
    "DepthPCA",
    "DlibNetwork",
    "Embeddings",
    "ImagePCA",
    "Matcher",
    "Network",
    "PointCloud",
    "Profile",
    "ShapeIndex",
    "SurfaceFit",
    "Texture",
    "WindowVote",
    "draw_pairs",
    "face_shape_index",
    "load_model",
    "profile_curves",
    "save_model",
    "train_boosted",
]
