"""k-NN errors in %, as published in "A Kernel Classification Framework for Metric Learning"."""

from math import nan

#: Doublet-SVM, triplet-SVM, NCA, LMNN, ITML, MCML and LDML. The paper could not run MCML on MNIST.
PAPER = {
    "parkinsons": (5.68, 7.89, 4.21, 5.26, 6.32, 12.94, 7.15),
    "sonar": (13.07, 14.29, 14.43, 11.57, 14.86, 24.29, 22.86),
    "segmentation": (2.42, 2.29, 2.68, 2.64, 2.29, 2.77, 2.86),
    "breast_tissue": (38.37, 33.37, 30.75, 34.37, 36.75, 30.75, 48.00),
    "ilpd": (32.09, 35.16, 34.79, 34.12, 33.59, 34.79, 35.84),
    "satellite": (10.80, 10.75, 10.95, 10.05, 11.30, 15.65, 15.90),
    "transfusion": (29.47, 34.37, 28.38, 28.78, 31.51, 31.89, 31.40),
    "spectf": (27.27, 33.69, 38.50, 34.76, 35.29, 29.95, 33.16),
    "cardiotocography": (20.71, 19.34, 21.84, 19.21, 19.90, 20.76, 22.26),
    "letter": (2.47, 2.77, 2.47, 3.45, 2.78, 4.20, 11.05),
    "mnist": (3.19, 2.92, 5.46, 2.28, 2.89, nan, 6.05),
    "usps": (5.03, 5.23, 5.68, 5.38, 6.63, 5.08, 8.77),
    "semeion": (5.09, 4.71, 8.60, 6.09, 5.71, 11.23, 11.98),
}
