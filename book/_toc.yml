format: jb-book
root: book/index
parts:
  - caption: Foundations
    chapters:
      - file: notebooks/01_scores_and_errors
      - file: notebooks/02_scanning_a_face
  - caption: Shape
    chapters:
      - file: notebooks/03_registration
      - file: notebooks/04_point_clouds
      - file: notebooks/05_depth_images
      - file: notebooks/06_profiles
      - file: notebooks/07_shape_index
  - caption: Fusion
    chapters:
      - file: notebooks/08_normalisation
      - file: notebooks/09_votes_and_ranks
      - file: notebooks/10_reliability
      - file: notebooks/11_serial_fusion
      - file: notebooks/12_all_ten_rules
  - caption: Boosting
    chapters:
      - file: notebooks/13_local_binary_patterns
      - file: notebooks/14_boosting
      - file: notebooks/15_boosted_fusion
  - caption: Practice
    chapters:
      - file: notebooks/16_real_scans
      - file: notebooks/17_beyond_the_papers
      - file: notebooks/18_your_own_data
      - file: notebooks/19_limits_and_ethics
      - file: notebooks/20_face_and_finger
      - file: notebooks/21_a_modern_network
  - caption: Background
    chapters:
      - file: book/glossary
      - file: book/primers/subspaces
      - file: book/primers/rigid_motion
      - file: book/primers/curvature
  - caption: Teaching
    chapters:
      - file: book/instructors
      - file: book/homework
      - file: book/authoring
  - caption: Reference
    chapters:
      - file: book/reference/commands
      - file: book/reference/formats
      - file: book/reference/api
      - file: book/reference/docstrings
      - file: book/reference/papers
      - file: book/reference/departures
      - file: book/reference/speed
      - file: book/reference/architecture
      - file: book/reference/credits
